import { sql } from "drizzle-orm";
import { LIMITS } from "../../core/protocol/limits.ts";
import { identityIn, type Membership } from "../../core/protocol/membership.ts";
import { listDocuments, readDocument, type Subject, type Versioned } from "./documents.ts";
import { type Page, type PageRequest, query, TIMEOUT_MS } from "./query.ts";
import { changes, chunks } from "./schema.ts";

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

export async function listMembers(
  db: D1Database,
  tenantId: string,
  request: PageRequest,
): Promise<Page<Member>> {
  const { items, next } = await listDocuments(db, { type: "member", tenantId }, request);
  const members = items.map(
    ({ id, version, content }): Member => ({ principalId: id, version, ...JSON.parse(content) }),
  );
  return { items: members, next };
}

/**
 * The members who hold one of these roles at `now`, or without `roles` any members. With `channel`,
 * only those who are linked there. The search is bounded.
 */
export async function findHolders(
  db: D1Database,
  tenantId: string,
  roles: readonly string[] | undefined,
  now: number,
  channel?: string,
): Promise<{ principalId: string; identities?: Membership["identities"] }[]> {
  const wanted = sql`(select value from json_each(${JSON.stringify(roles)}))`;
  const holds = sql`
    exists (select 1 from json_each(content, '$.roles') where value in ${wanted})
    or exists (
      select 1 from json_each(content, '$.temporaryRoles')
      where value ->> 'role' in ${wanted} and value ->> 'until' > ${new Date(now).toISOString()})`;
  const isLinked = sql`exists (select 1 from json_each(content, '$.identities') where key = ${channel})`;
  const rows = await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.all<{ principalId: string; identities: string | null }>(sql`
      select subject_id as "principalId", content ->> 'identities' as identities
      from (
        select subject_id, max(version) as version from ${changes}
        where tenant_id = ${tenantId} and subject_type = 'member'
        group by subject_id order by subject_id limit ${LIMITS.recipientSearch}
      ) join ${chunks} using (version)
      where form = 'json' and (${roles ? holds : sql`true`}) and ${channel ? isLinked : sql`true`}
      order by subject_id limit ${2 * LIMITS.recipients}`),
  );
  return rows.map((row) => ({ ...row, identities: JSON.parse(row.identities ?? "{}") }));
}

/** One person's account in one channel. */
export interface ChannelUser {
  tenantId: string;
  channel: string;
  user: string;
}

/**
 * The index of identities: a document that names whoever last linked this one. It is never
 * removed, so it counts only while that principal's membership still lists the identity.
 */
export function identitySubject({ tenantId, channel, user }: ChannelUser): Subject {
  return { type: "identity", tenantId, id: JSON.stringify([channel, user]) };
}

export async function readLink(
  db: D1Database,
  account: ChannelUser,
  asOf?: number,
): Promise<{ principalId: string; isCurrent: boolean } | undefined> {
  const entry = await readDocument(db, identitySubject(account), "json", asOf);
  if (!entry) return undefined;
  const principalId: string = JSON.parse(entry.content);
  const member = await readMembership(db, memberSubject(account.tenantId, principalId), asOf);
  const linked = member && identityIn(member.content, account.channel);
  return { principalId, isCurrent: linked === account.user };
}
