import { query, TIMEOUT_MS } from "./query.ts";
import { auditEvents, changes, pieces } from "./schema.ts";

/** Names every column that this release uses, so it holds whichever tool applied the migrations. */
export async function assertMigrated(db: D1Database): Promise<void> {
  await query(db, TIMEOUT_MS.lookup, (orm) =>
    orm.batch([
      orm.select().from(changes).limit(0),
      orm.select().from(pieces).limit(0),
      orm.select().from(auditEvents).limit(0),
    ]),
  );
}
