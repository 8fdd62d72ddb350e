import canonicalize from "canonicalize";
import { findInexact, type Json } from "../../core/protocol/json.ts";
import { CallDeniedError } from "./denied.ts";

/** A tool's input as the policy and the person see it. Denies one that JSON would misrepresent. */
export function jsonFormOf(input: unknown): Json {
  const paths = new Map<unknown, string>();
  function inspect(this: Record<string, unknown>, key: string, value: unknown): unknown {
    const path = paths.has(this) ? `${paths.get(this)}.${key}` : "input";
    const problem = findInexact(key, `the key of ${path}`) ?? findLoss(this[key], value, path);
    if (problem) throw new CallDeniedError({ code: "invalid_input", reason: problem });
    if (typeof value === "object") paths.set(value, path);
    return value;
  }

  try {
    return JSON.parse(JSON.stringify(input ?? null, inspect));
  } catch (error) {
    if (error instanceof CallDeniedError) throw error;
    const reason = "input has no JSON form: it is cyclic or too deep, or a toJSON method threw";
    throw new CallDeniedError({ code: "invalid_input", reason });
  }
}

/** `value` is `original` after its `toJSON`, if it has one. */
function findLoss(original: unknown, value: unknown, path: string): string | undefined {
  if (original instanceof Date && value === null) return `${path} is not a valid date`;
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (["Object", "Array", "Null", "Undefined", "Boolean"].includes(kind)) return undefined;
  if (typeof value === "number" || typeof value === "string") return findInexact(value, path);
  // A Map or a Set would be shown as {}, and then run with all that it holds.
  return `${path} is of type ${kind}, which JSON cannot carry`;
}

/**
 * The original keeps its Dates and classes, so it runs as long as it still says what was released.
 * After an edit, or a mutation during the wait, the released JSON runs.
 */
export function inputToRun<Input>(original: Input, released: Json): Input {
  try {
    if (canonicalize(jsonFormOf(original)) === canonicalize(released)) return original;
  } catch {
    // It had a JSON form when it was submitted, so it has been mutated since.
  }
  return released as Input;
}
