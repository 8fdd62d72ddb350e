import { DrizzleQueryError } from "drizzle-orm";
import { type DrizzleD1Database, drizzle } from "drizzle-orm/d1";
import { CountersignError } from "../../core/protocol/errors.ts";
import { logFailure } from "../log.ts";

export const TIMEOUT_MS = {
  /** For the small reads that decisions wait on. */
  lookup: 3000,
  /** For writes, and for reads of megabytes. */
  transfer: 15_000,
} as const;

/** The one way to D1. Whatever goes wrong, hanging included, becomes an error fit for a caller. */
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
