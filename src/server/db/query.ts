import { DrizzleQueryError } from "drizzle-orm";
import { type DrizzleD1Database, drizzle } from "drizzle-orm/d1";
import { CountersignError } from "../../core/protocol/errors.ts";
import { logFailure } from "../log.ts";
import {
  auditChains,
  auditCheckpoints,
  auditEvents,
  auditProgress,
  changes,
  chunks,
  fixedSettings,
} from "./schema.ts";

export const TIMEOUT_MS = {
  /** For the small reads that decisions wait on. */
  lookup: 3000,
  /** For writes, and for reads of megabytes. */
  transfer: 15_000,
} as const;

/** Every D1 query goes through this. Whatever goes wrong, hanging included, becomes an error fit for a caller. */
export async function query<T>(
  db: D1Database,
  timeoutMs: number,
  work: (orm: DrizzleD1Database) => PromiseLike<T>,
): Promise<T> {
  const { promise: timedOut, reject } = Promise.withResolvers<never>();
  const timer = setTimeout(() => reject(new Error(`timed out after ${timeoutMs} ms`)), timeoutMs);
  try {
    return await Promise.race([work(drizzle(db)), timedOut]);
  } catch (error) {
    // Drizzle's own message lists the bound values.
    throw explain(error instanceof DrizzleQueryError ? error.cause : error);
  } finally {
    clearTimeout(timer);
  }
}

function explain(error: unknown): CountersignError {
  logFailure("d1_failed", error);
  if (error instanceof Error && /no such (table|column)|has no column named/.test(error.message)) {
    return new CountersignError(
      "capability_unavailable",
      "the database DB lacks its migrations; run `wrangler d1 migrations apply DB` with --remote or --local",
    );
  }
  return new CountersignError("unavailable", "the database DB did not answer; try again");
}

/** Names every column that this release uses, so it holds whichever tool applied the migrations. */
export async function assertMigrated(db: D1Database): Promise<void> {
  await query(db, TIMEOUT_MS.lookup, (orm) =>
    orm.batch([
      orm.select().from(changes).limit(0),
      ...[chunks, fixedSettings, auditEvents, auditProgress, auditChains, auditCheckpoints].map(
        (table) => orm.select().from(table).limit(0),
      ),
    ]),
  );
}

export interface PageRequest {
  /** An earlier page's `next`. */
  after?: number;
  limit: number;
}

export interface Page<Item> {
  items: Item[];
  /** The version of the page's last row, if more rows follow. */
  next: number | undefined;
}

/** Makes a page from a query that asked for one row more than `limit`. */
export function pageOf<Item extends { version: number }>(rows: Item[], limit: number): Page<Item> {
  const items = rows.slice(0, limit);
  return { items, next: rows.length > limit ? items.at(-1)?.version : undefined };
}

const POLL_MS = 4;
const PATIENCE_MS = 1000;

/**
 * Lets one request load a value while others that need it wait for the cache to fill. They poll on
 * their own timers: a promise belongs to the request that made it, and never settles if that
 * request is cancelled. For the same reason they wait only so long before loading it themselves.
 */
export class SharedLoads {
  readonly #claims = new Map<string, { until: number }>();

  async get<T>(key: string, cached: () => T | undefined, load: () => Promise<T>): Promise<T> {
    const giveUpAt = Date.now() + PATIENCE_MS;
    let value = cached();
    while (
      value === undefined &&
      Date.now() < Math.min(this.#claims.get(key)?.until ?? 0, giveUpAt)
    ) {
      await scheduler.wait(POLL_MS);
      value = cached();
    }
    if (value !== undefined) return value;

    const claim = { until: Date.now() + PATIENCE_MS };
    this.#claims.set(key, claim);
    try {
      return await load();
    } finally {
      if (this.#claims.get(key) === claim) this.#claims.delete(key);
    }
  }
}
