import { type SQL, sql } from "drizzle-orm";
import { query, TIMEOUT_MS } from "../db/query.ts";
import { auditEvents } from "../db/schema.ts";

/**
 * No event of this time or later has a lower `seq`. That lets a search by time start in the right
 * place with no index on time, however late some events arrive.
 */
export function lowestSeqAt(timeMs: number): number {
  return timeMs * 1000;
}

/** The first free position in the log for events that happened no later than `timeMs`. */
export function nextSeq(timeMs: number): SQL {
  return sql`(select max(coalesce(max(${auditEvents.seq}), 0) + 1, cast(${lowestSeqAt(timeMs)} as integer)) from ${auditEvents})`;
}

export interface SerializedEvent {
  json: string;
  atMs: number;
}

/** Adds events in order, in one statement with one JSON parameter. Those already there are skipped. */
export async function appendEvents(db: D1Database, events: SerializedEvent[]): Promise<void> {
  const first = nextSeq(Math.max(...events.map(({ atMs }) => atMs)));
  const batch = `[${events.map(({ json }) => json).join(",")}]`;
  await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm
      .insert(auditEvents)
      // Without a WHERE, SQLite reads the ON of ON CONFLICT as part of a join.
      .select(sql`select ${first} + key, value from json_each(${batch}) where true`)
      .onConflictDoNothing({ target: [auditEvents.tenantId, auditEvents.id] }),
  );
}
