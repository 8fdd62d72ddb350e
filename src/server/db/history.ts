import { and, desc, eq, lt } from "drizzle-orm";
import { isAbout, type Subject } from "./documents.ts";
import { type Page, type PageRequest, pageOf } from "./page.ts";
import { query, TIMEOUT_MS } from "./query.ts";
import { changes } from "./schema.ts";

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
