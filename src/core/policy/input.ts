import { OVER_BUDGET } from "../cel/budget.ts";
import { ConditionError } from "../cel/index.ts";
import { isJsonObject, type Json, type JsonObject } from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import { abridge } from "../protocol/text.ts";
import type { Tool } from "./agent.ts";
import { type PreparedSchema, prepareSchema } from "./schema/prepare.ts";
import { findViolation, type Violation } from "./schema/validate.ts";

const UNCHECKED = "input could not be checked against the schema";

const prepared = new WeakMap<JsonObject, PreparedSchema>();

/** Says where and how an input breaks its tool's `inputSchema`. It quotes none of its values. */
export function findInputProblem(tool: Tool, input: Json): string | undefined {
  const { inputSchema } = tool.listing;
  if (!inputSchema) return undefined;
  try {
    const schema = prepared.get(inputSchema) ?? prepareSchema(inputSchema);
    prepared.set(inputSchema, schema);
    const found = findViolation(input, schema.root, schema.lookup);
    if (found === OVER_BUDGET)
      return `${UNCHECKED} within the limit on steps; a pattern or a recursive $ref is too costly for it`;
    if (found instanceof ConditionError) return UNCHECKED;
    return found && `${pathOf(found)} ${complaintOf(found)}`;
  } catch {
    return UNCHECKED;
  }
}

function pathOf({ path: keys }: Violation): string {
  const path = ["input", ...keys].join(".");
  return path.length > LIMITS.idLength ? `${path.slice(0, LIMITS.idLength).toWellFormed()}…` : path;
}

function complaintOf({ keyword, error }: Violation): string {
  switch (keyword) {
    case "false":
      return "is not allowed";
    case "type":
      return error.replace(
        /^Instance type (".*?") is invalid\. Expected (.*)\.$/,
        "is of type $1, not $2",
      );
    case "minimum":
    case "maximum":
    case "exclusiveMinimum":
    case "exclusiveMaximum":
    case "multipleOf":
      // These begin with the value itself.
      return error.slice(error.indexOf(" ") + 1, -1);
    case "maxProperties":
      return "has too many properties";
    case "propertyNames":
      return "has a property whose name is not allowed";
    default:
      return /^(Instance|String|Array) /.test(error)
        ? error.replace(/^\w+ |\.$/g, "")
        : `does not satisfy ${keyword}`;
  }
}

/** What the audit log keeps of a call's input. */
export interface CallDescription {
  /** The values at the tool's `auditFields`. */
  auditInput?: JsonObject;
  summary?: string;
}

/** A summary that fails is left out, and the call goes on. */
export function describeCall(tool: Tool, input: Json, facts: JsonObject = {}): CallDescription {
  const text = tool.summary?.evaluate({ input, facts });
  const hasText = typeof text === "string" && text !== "";
  const summary = hasText ? abridge(text, LIMITS.summaryLength).toWellFormed() : undefined;
  return { auditInput: auditedInput(tool, input), summary };
}

function auditedInput({ auditFields }: Tool, input: Json): JsonObject | undefined {
  const found = auditFields.flatMap((path): [string, Json][] => {
    const value = valueAt(input, path.split("."));
    return value === undefined ? [] : [[path, value]];
  });
  return found.length > 0 ? Object.fromEntries(found) : undefined;
}

function valueAt(value: Json | undefined, path: string[]): Json | undefined {
  const [key, ...rest] = path;
  if (key === undefined) return value;
  if (Array.isArray(value)) return value.map((item) => valueAt(item, path) ?? null);
  return isJsonObject(value) && Object.hasOwn(value, key) ? valueAt(value[key], rest) : undefined;
}
