import { isJsonObject, type Json, type JsonObject } from "../protocol/json.ts";
import type { Tool } from "./agent.ts";

/** The part of an input that its tool's `auditFields` let into the audit log. */
export function auditedInput({ auditFields }: Tool, input: Json): JsonObject | undefined {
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
