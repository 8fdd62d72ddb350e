import type { Json } from "../../core/protocol/json.ts";
import { redactOutput, WITHHELD } from "../../core/protocol/redact.ts";

/** How an execution ended, as far as others may be told. */
export interface Outcome {
  output: unknown;
  isError: boolean;
}

/** A thrown error can quote a secret or a query, and a report reaches clients, so none is sent. */
export const FAILED: Outcome = { output: "the tool failed", isError: true };

export const ERROR_WITHHELD =
  "the tool failed, and its error was withheld because it could not be redacted";

/** The tool ran under a redaction, and what it gave cannot be shown. It has no `cause`, on purpose. */
export class OutputWithheldError extends Error {
  override readonly name = "OutputWithheldError";
  /** Whether the tool threw. If not, it did its work. */
  readonly toolFailed: boolean;

  constructor({ toolFailed }: { toolFailed: boolean }) {
    super(toolFailed ? ERROR_WITHHELD : WITHHELD);
    this.toolFailed = toolFailed;
  }

  /** Frameworks show the model `String(error)`. */
  override toString(): string {
    return this.message;
  }
}

export function outcomeOfError(error: unknown): Outcome {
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
