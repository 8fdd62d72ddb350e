import { inArray, lt } from "drizzle-orm";
import { query, TIMEOUT_MS } from "../db/query.ts";
import { auditEvents, lowestSeqAt } from "../db/schema.ts";

/** D1 does one thing at a time, so decisions must get their turn between batches. */
const BATCH = 2000;
const MAX_BATCHES = 500;

/** Deletes the events that were stored before `timeMs`. The next call continues if this one stops short. */
export async function pruneEvents(db: D1Database, timeMs: number): Promise<void> {
  for (let batches = 0; batches < MAX_BATCHES; batches++) {
    const { meta } = await query(db, TIMEOUT_MS.transfer, (orm) => {
      const { seq } = auditEvents;
      const old = orm
        .select({ seq })
        .from(auditEvents)
        .where(lt(seq, lowestSeqAt(timeMs)));
      return orm.delete(auditEvents).where(inArray(seq, old.limit(BATCH)));
    });
    if (meta.changes < BATCH) return;
  }
}
