import {
  type Denial,
  type DenialCode,
  type DenialResult,
  PENDING_RESULT,
  toDenialResult,
} from "../../core/protocol/decision.ts";
import { CountersignBaseError } from "../../core/protocol/errors.ts";
import { findInexact, isJsonObject, isSameJson, type Json } from "../../core/protocol/json.ts";
import { ERROR_WITHHELD, redactOutput, WITHHELD } from "../../core/protocol/redact.ts";
import type { DeferredCall } from "../../core/protocol/runs.ts";
import { EDIT_NOTE, type EditNotice } from "../../core/protocol/tool-input.ts";

/** Frameworks show the model `String(error)`, which must be the message without the class name. */
abstract class ToolCallError extends CountersignBaseError {
  override toString(): string {
    return this.message;
  }
}

/** The tool did not run. `message` is the JSON that the model should get as an error result. */
export class CallDeniedError extends ToolCallError {
  override readonly name = "CallDeniedError";
  readonly code: DenialCode;
  readonly reason: string;

  constructor(denial: Denial, options?: ErrorOptions) {
    super(JSON.stringify(toDenialResult(denial)), options);
    this.code = denial.code;
    this.reason = denial.reason;
  }
}

/**
 * The tool has not run, and its approval request stays open. It is a `CallDeniedError`, so code that
 * gives the model such an error's `message` needs no change.
 */
export class CallDeferredError extends CallDeniedError {
  /** Its ids, and the `resumeId` for `resume`. */
  readonly call: DeferredCall;

  constructor(call: DeferredCall) {
    super({ code: "approval_required", reason: PENDING_RESULT.reason });
    this.message = JSON.stringify(PENDING_RESULT);
    this.call = call;
  }
}

/** What the model is given in place of the output. */
export function resultOfDenial(error: CallDeniedError): DenialResult {
  return error instanceof CallDeferredError ? { ...PENDING_RESULT } : toDenialResult(error);
}

/** The result of a call whose arguments a person changed, so that the model knows what ran. */
export interface Edited<Output> extends EditNotice {
  output: Output;
}

/** Whether a person edited the call. It tests the shape, so it also works on a stored history. */
export function isEdited<Output>(result: Output | Edited<Output>): result is Edited<Output> {
  return isJsonObject(result) && result.edited === true && result.note === EDIT_NOTE;
}

/** The tool ran with edited arguments, and threw `cause`. `message` is the JSON for the model. */
export class EditedCallError extends ToolCallError {
  override readonly name = "EditedCallError";

  constructor(edit: EditNotice, cause: unknown) {
    const error = cause instanceof Error ? cause.message : String(cause);
    super(JSON.stringify({ ...edit, error }), { cause });
  }
}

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
    throw new CallDeniedError({ code: "invalid_input", reason }, { cause: error });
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
    if (isSameJson(jsonFormOf(original), released)) return original;
  } catch {
    // It had a JSON form when it was submitted, so it has been mutated since.
  }
  return released as Input;
}

/** How an execution ended, as far as others may be told. */
export interface ToolOutcome {
  output: unknown;
  isError: boolean;
}

/** The tool has run, so its output is never refused as an input would be: a bigint becomes its digits. */
export function outputToJson(output: unknown): string {
  return JSON.stringify(output, (_, it) => (typeof it === "bigint" ? `${it}` : it)) ?? "null";
}

/** A thrown error can quote a secret or a query, and a report reaches clients, so none is sent. */
export const FAILED: ToolOutcome = { output: "the tool failed", isError: true };

/** The tool ran under a redaction, and what it gave cannot be shown. It has no `cause`, on purpose. */
export class OutputWithheldError extends ToolCallError {
  override readonly name = "OutputWithheldError";
  /** Whether the tool threw. If not, it did its work. */
  readonly toolFailed: boolean;

  constructor({ toolFailed }: { toolFailed: boolean }) {
    super(toolFailed ? ERROR_WITHHELD : WITHHELD);
    this.toolFailed = toolFailed;
  }
}

export function outcomeOfError(error: unknown): ToolOutcome {
  const succeeded = error instanceof OutputWithheldError && !error.toolFailed;
  return succeeded ? { output: WITHHELD, isError: false } : FAILED;
}

/**
 * A tool's values, each without the fields. One that cannot be redacted is skipped, so that a line
 * of progress does not stop the tool half way. If that is the last value, the result is withheld.
 */
export async function* redacting<Output>(
  fields: readonly string[],
  start: () => AsyncIterable<Output>,
): AsyncGenerator<Output, void> {
  if (fields.length === 0) return yield* start();
  let withheld = false;
  try {
    for await (const value of start()) {
      const redacted = redactValue(value, fields);
      withheld = redacted === undefined;
      if (!withheld) yield redacted as Output;
    }
  } catch (error) {
    throw new OutputWithheldError({ toolFailed: outcomeOfError(error).isError });
  }
  if (withheld) throw new OutputWithheldError({ toolFailed: false });
}

/** Works on the JSON form, so no getter, class or shared reference can bring a field back. */
function redactValue(value: unknown, fields: readonly string[]): Json | undefined {
  try {
    return redactOutput(JSON.parse(JSON.stringify(value ?? null, refuseOpaque)), fields);
  } catch {
    return undefined;
  }
}

/** `value` is `this[key]` after its `toJSON`, which spells a Buffer's bytes out as numbers. */
function refuseOpaque(this: Record<string, unknown>, key: string, value: unknown): unknown {
  if (typeof value === "bigint") return `${value}`;
  if (typeof value !== "object" || value === null) return value;
  const isPlain =
    Array.isArray(value) || Object.prototype.toString.call(value) === "[object Object]";
  if (isPlain && !ArrayBuffer.isView(this[key])) return value;
  throw new TypeError("no path can look inside this value");
}

/** What a tool returned or, if that is a stream, its last value. */
export function resultOf(output: unknown): unknown {
  const streams = typeof output === "object" && output !== null && Symbol.asyncIterator in output;
  return streams ? lastOf(output as AsyncIterable<unknown>) : output;
}

export async function lastOf<Value>(values: AsyncIterable<Value>): Promise<Value> {
  let last: Value | undefined;
  for await (const value of values) last = value;
  return last as Value;
}
