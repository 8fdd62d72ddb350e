import { type SQL, sql } from "drizzle-orm";
import { query, TIMEOUT_MS } from "../db/query.ts";

/** Above every `seq`. */
export const LOG_END = Number.MAX_SAFE_INTEGER;

export type Order = "oldest" | "newest";

export interface Reach {
  /** Both bounds are on `seq`, and exclusive. */
  above: number;
  below: number;
  order: Order;
  rows: number;
}

export interface Stretch {
  /** What follows `from` in a query that reads just these entries. */
  entries: SQL;
  /** The `seq` of the first and of the last, in the order asked for. */
  start: number;
  end: number;
  rows: number;
}

export function directionOf(order: Order): SQL {
  return order === "oldest" ? sql`asc` : sql`desc`;
}

/**
 * Finds the next `rows` entries of an index, or as many as there are, without reading an event.
 * It is how a query over the log is given a known cost before it runs.
 */
export async function measureStretch(
  db: D1Database,
  indexed: SQL,
  { above, below, order, rows }: Reach,
): Promise<Stretch | undefined> {
  const found = await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.get<{ low: number; high: number; rows: number }>(sql`
      select min(seq) as low, max(seq) as high, count(*) as "rows" from (
        select seq from ${indexed} and seq > ${above} and seq < ${below}
        order by seq ${directionOf(order)} limit ${rows})`),
  );
  if (found.rows === 0) return undefined;
  const { low, high } = found;
  const [start, end] = order === "oldest" ? [low, high] : [high, low];
  return {
    entries: sql`${indexed} and seq between ${low} and ${high}`,
    start,
    end,
    rows: found.rows,
  };
}
