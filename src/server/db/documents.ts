import { and, desc, eq, lt, lte, ne, type SQL, sql } from "drizzle-orm";
import { DEPLOYMENT_TENANT } from "../../core/audit/event.ts";
import { type Page, type PageRequest, pageOf, query, TIMEOUT_MS } from "./query.ts";
import { changes, chunks } from "./schema.ts";

/** Names a versioned document. */
export interface Subject {
  type: typeof changes.$inferSelect.subjectType;
  tenantId: string;
  id: string;
}

export type Form = typeof chunks.$inferSelect.form;

export const BUNDLE: Subject = { type: "bundle", tenantId: DEPLOYMENT_TENANT, id: "" };

/** Tells one change from every other, even across a restore of the database. */
export interface Revision {
  version: number;
  id: string;
}

export interface Head {
  /** The newest change to anything. Version 0 before the first. */
  latest: Revision;
  bundle: Revision | undefined;
}

function isAbout({ type, tenantId, id }: Subject): SQL {
  return sql`(${changes.tenantId} = ${tenantId} and ${changes.subjectType} = ${type} and ${changes.subjectId} = ${id})`;
}

export const latestVersion = sql`(select coalesce(max(${changes.version}), 0) from ${changes})`;

/** The version of the document's last change, removals included, or 0. */
export function versionOf(subject: Subject, asOf?: number): SQL {
  const where = and(isAbout(subject), asOf === undefined ? undefined : lte(changes.version, asOf));
  return sql`(select coalesce(max(${changes.version}), 0) from ${changes} where ${where})`;
}

export async function readHead(db: D1Database): Promise<Head> {
  const rows = await query(db, TIMEOUT_MS.lookup, (orm) =>
    orm
      .select({ version: changes.version, id: changes.id, type: changes.subjectType })
      .from(changes)
      .where(sql`${changes.version} in (${latestVersion}, ${versionOf(BUNDLE)})`)
      .orderBy(desc(changes.version)),
  );
  return {
    latest: rows[0] ?? { version: 0, id: "" },
    bundle: rows.find(({ type }) => type === "bundle"),
  };
}

export interface Versioned<Content> {
  version: number;
  content: Content;
}

/** The document as it is now, or as it was at the version `asOf`. */
export async function readDocument(
  db: D1Database,
  subject: Subject,
  form: Form,
  asOf?: number,
): Promise<Versioned<string> | undefined> {
  const timeoutMs = subject.type === "bundle" ? TIMEOUT_MS.transfer : TIMEOUT_MS.lookup;
  const rows = await query(db, timeoutMs, (orm) =>
    orm
      .select({ version: chunks.version, content: chunks.content })
      .from(chunks)
      .where(and(eq(chunks.version, versionOf(subject, asOf)), eq(chunks.form, form)))
      .orderBy(chunks.position),
  );
  const [first] = rows;
  return first && { version: first.version, content: rows.map((row) => row.content).join("") };
}

export interface VersionEntry {
  version: number;
  /** Null for ADMIN_TOKEN. */
  authorId: string | null;
  at: string;
  removed: boolean;
}

const ENTRY = {
  version: changes.version,
  authorId: changes.authorId,
  at: changes.at,
  removed: changes.removed,
};

/** A document's changes, the newest first. */
export async function listVersions(
  db: D1Database,
  subject: Subject,
  { after, limit }: PageRequest,
): Promise<Page<VersionEntry>> {
  const rows = await query(db, TIMEOUT_MS.lookup, (orm) =>
    orm
      .select(ENTRY)
      .from(changes)
      .where(and(isAbout(subject), after === undefined ? undefined : lt(changes.version, after)))
      .orderBy(desc(changes.version))
      .limit(limit + 1),
  );
  return pageOf(rows, limit);
}

/** The change with that version, provided that it was a change to this document. */
export async function findVersion(
  db: D1Database,
  subject: Subject,
  version: number,
): Promise<VersionEntry | undefined> {
  const [row] = await query(db, TIMEOUT_MS.lookup, (orm) =>
    orm
      .select(ENTRY)
      .from(changes)
      .where(and(isAbout(subject), eq(changes.version, version))),
  );
  return row;
}

/** A tenant's present documents of one type, by id. Each must fit in one chunk. */
export async function listDocuments(
  db: D1Database,
  { type, tenantId }: Omit<Subject, "id">,
  { after, limit }: PageRequest,
): Promise<Page<Versioned<string> & { id: string }>> {
  const ofTenant = sql`tenant_id = ${tenantId} and subject_type = ${type}`;
  // The cursor is a version, so it reveals no id.
  const lastId =
    after === undefined
      ? sql`''`
      : sql`(select subject_id from ${changes} where version = ${after} and ${ofTenant})`;
  // Beside max(), SQLite takes `removed` from the row that has the maximum.
  const rows = await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.all<Versioned<string> & { id: string }>(sql`
      select subject_id as id, version, content
      from (
        select subject_id, max(version) as version from ${changes}
        where ${ofTenant} and subject_id > ${lastId}
        group by subject_id having not removed order by subject_id limit ${limit + 1}
      ) join ${chunks} using (version)
      where form = 'json' order by subject_id`),
  );
  return pageOf(rows, limit);
}

export function policySubject(tenantId: string): Subject {
  return { type: "policy", tenantId, id: "" };
}

/** The id of the change that wrote a tenant's policy, and its JSON unless that id is `knownId`. */
export async function readPolicyUnlessKnown(
  db: D1Database,
  tenantId: string,
  asOf: number,
  knownId = "",
): Promise<{ id: string; json: string } | undefined> {
  const rows = await query(db, TIMEOUT_MS.lookup, (orm) =>
    orm
      .select({ id: changes.id, content: chunks.content })
      .from(changes)
      .leftJoin(
        chunks,
        and(ne(changes.id, knownId), eq(chunks.version, changes.version), eq(chunks.form, "json")),
      )
      .where(eq(changes.version, versionOf(policySubject(tenantId), asOf)))
      .orderBy(chunks.position),
  );
  const [first] = rows;
  return first && { id: first.id, json: rows.map(({ content }) => content ?? "").join("") };
}
