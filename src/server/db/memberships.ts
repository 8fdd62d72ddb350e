import { sql } from "drizzle-orm";
import type { JsonObject } from "../../core/protocol/json.ts";
import { readDocument, type Subject, type Versioned } from "./documents.ts";
import { type Page, type PageRequest, pageOf, query, TIMEOUT_MS } from "./query.ts";
import { changes, chunks } from "./schema.ts";

export interface Membership {
  roles: string[];
  attributes?: JsonObject;
}

export interface Member extends Membership {
  principalId: string;
  version: number;
}

export function memberSubject(tenantId: string, principalId: string): Subject {
  return { type: "member", tenantId, id: principalId };
}

export async function readMembership(
  db: D1Database,
  member: Subject,
  asOf?: number,
): Promise<Versioned<Membership> | undefined> {
  const stored = await readDocument(db, member, "json", asOf);
  return stored && { version: stored.version, content: JSON.parse(stored.content) };
}

/** The memberships that these principals had at the version `asOf`, in one query. */
export async function readMemberships(
  db: D1Database,
  tenantId: string,
  principalIds: readonly string[],
  asOf: number,
): Promise<Map<string, Membership>> {
  // The ids are bound as one value, since D1 takes only 100. A membership fits in one chunk.
  const rows = await query(db, TIMEOUT_MS.lookup, (orm) =>
    orm.all<{ principalId: string; content: string }>(sql`
      select ids.value as "principalId", content
      from json_each(${JSON.stringify(principalIds)}) as ids cross join ${chunks}
      where form = 'json' and ${chunks.version} = (
        select max(version) from ${changes}
        where tenant_id = ${tenantId} and subject_type = 'member' and subject_id = ids.value
          and version <= ${asOf}
      )`),
  );
  return new Map(rows.map(({ principalId, content }) => [principalId, JSON.parse(content)]));
}

/** A tenant's present members, by id. The cursor is a version, so it reveals no id. */
export async function listMembers(
  db: D1Database,
  tenantId: string,
  { after, limit }: PageRequest,
): Promise<Page<Member>> {
  const ofTenant = sql`tenant_id = ${tenantId} and subject_type = 'member'`;
  const lastId =
    after === undefined
      ? sql`''`
      : sql`(select subject_id from ${changes} where version = ${after} and ${ofTenant})`;
  // Beside max(), SQLite takes `removed` from the row that has the maximum. A membership fits in one chunk.
  const rows = await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.all<{ principalId: string; version: number; content: string }>(sql`
      select subject_id as "principalId", version, content
      from (
        select subject_id, max(version) as version from ${changes}
        where ${ofTenant} and subject_id > ${lastId}
        group by subject_id having not removed order by subject_id limit ${limit + 1}
      ) join ${chunks} using (version)
      where form = 'json' order by subject_id`),
  );
  return pageOf(
    rows.map(({ content, ...member }): Member => ({ ...member, ...JSON.parse(content) })),
    limit,
  );
}
