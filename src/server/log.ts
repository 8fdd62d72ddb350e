import { CountersignError } from "../core/protocol/errors.ts";

type Fields = Record<string, string | number>;

/** Classes of cause, by the wording of D1, Durable Objects and SQLite. The first match counts. */
const CAUSES = {
  overloaded: /is overloaded|too many requests/i,
  memory_limit: /exceeded (its )?memory limit/i,
  cpu_limit: /exceeded (its )?CPU time limit/i,
  timeout: /exceeded timeout|timed out|^TimeoutError/i,
  object_reset: /object to be reset|reset because|was reset/i,
  network_lost: /network connection lost|disconnected|cannot resolve/i,
  missing_table: /no such table/,
  missing_column: /no such column|has no column named/,
  storage_full: /maximum DB size|storage limit|SQLITE_FULL/i,
  quota: /daily row \w+ limit|too many (subrequests|API requests)/i,
  too_large: /SQLITE_TOOBIG|too many SQL variables/,
  constraint: /SQLITE_CONSTRAINT/,
  sql_error: /SQLITE_|D1_TYPE_ERROR/,
  platform_error: /internal error/i,
};
const MAX_CAUSE_DEPTH = 4;

/** Writes one JSON line. */
export function log(event: string, fields: Fields): void {
  console.log(JSON.stringify({ ...fields, event }));
}

/**
 * Writes one JSON line about a failure. Of an error that is not ours it keeps only the name and
 * a class of cause: drizzle's messages hold bound values, and any message or stack may hold a token.
 */
export function logFailure(event: string, error: unknown, fields: Fields = {}): void {
  console.error(JSON.stringify({ ...fields, event, error: loggable(error) }));
}

function loggable(error: unknown): Record<string, string | undefined> {
  if (error instanceof CountersignError) return { code: error.code, message: error.message };
  if (!(error instanceof Error)) return { name: typeof error };
  return { name: error.name, cause: classOf(error) };
}

/** The innermost error is tried first, since a wrapper only repeats it or adds the query. */
function classOf(error: unknown, depth = 0): string | undefined {
  if (!(error instanceof Error) || depth > MAX_CAUSE_DEPTH) return undefined;
  if ("overloaded" in error && error.overloaded === true) return "overloaded";
  // Drizzle puts bound values on the second line, where a user's text could pose as a cause.
  const [firstLine = ""] = `${error.name}: ${error.message}`.split("\n", 1);
  return (
    classOf(error.cause, depth + 1) ??
    Object.entries(CAUSES).find(([, wording]) => wording.test(firstLine))?.[0]
  );
}
