import * as z from "zod";
// Not through `z.core`: as a value it brings every one of zod's locales into the Worker.
import { toDotPath, util } from "zod/v4/core";
import { CountersignError, type ErrorDetail } from "./errors.ts";
import { measure } from "./json.ts";
import { LIMITS } from "./limits.ts";

// A large body can be wrong in a million places, and its keys can be as long as itself.
const MAX_DETAILS = 20;
const MAX_DETAIL_LENGTH = 300;
/** Past this many values, checking stops at the first problem: zod keeps each one that it finds. */
const MOST_CHECKED_IN_FULL = 20_000;

export const idSchema: z.ZodString = z
  .string()
  .min(1, { error: "must not be empty", abort: true })
  .max(LIMITS.idLength, `is longer than the limit of ${LIMITS.idLength} characters`)
  .refine((id) => id.isWellFormed(), { error: "holds half of a surrogate pair", abort: true });

/** Whatever the model's provider sent: it may be long, empty, or the same for several calls. */
export const toolCallIdSchema: z.ZodString = z
  .string()
  .max(LIMITS.toolCallIdLength, `is longer than the limit of ${LIMITS.toolCallIdLength} characters`)
  .refine((id) => id.isWellFormed(), "holds half of a surrogate pair");

export type ParseResult<T> = { ok: true; value: T } | { ok: false; problems: ErrorDetail[] };

/** Parses outside data. `what` names it in the error: "the request body". */
export function parseWith<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const checked = checkWith(schema, value);
  if (checked.ok) return checked.value;
  const message = `${what} is invalid: ${listProblems(checked.problems)}`;
  throw new CountersignError("invalid_input", message, checked.problems);
}

/** As `parseWith`, for a caller whose error is not `invalid_input`. */
export function checkWith<T>(schema: z.ZodType<T>, value: unknown): ParseResult<T> {
  // Options slow every parse down, so they are passed only to get the messages of a failure.
  const abortEarly = measure(value, MOST_CHECKED_IN_FULL).values > MOST_CHECKED_IN_FULL;
  const options = { error: phrase, abortEarly };
  let result = schema.safeParse(value, abortEarly ? options : undefined);
  if (!result.success && !abortEarly) result = schema.safeParse(value, options);
  if (result.success) return { ok: true, value: result.data };
  const problems = result.error.issues.slice(0, MAX_DETAILS).map(({ path, message }) => ({
    path: shorten(toDotPath(path)),
    message: shorten(message),
  }));
  return { ok: false, problems };
}

export function listProblems(problems: ErrorDetail[]): string {
  return problems.map(({ path, message }) => (path ? `${path}: ${message}` : message)).join("; ");
}

function phrase(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return "is required";
  if (issue.code !== "invalid_type") return undefined;
  return `expected ${issue.expected}, received ${util.parsedType(issue.input)}`;
}

function shorten(text: string): string {
  if (text.length <= MAX_DETAIL_LENGTH) return text;
  return `${text.slice(0, MAX_DETAIL_LENGTH).toWellFormed()}…`;
}
