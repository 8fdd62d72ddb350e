import type { Json, JsonObject } from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";

const NOT_PLAIN = Symbol();
const MOST_PLAIN_VALUES = 1000;

/** Copies small, plain data itself, which nearly all is, at a fraction of what `copyAny` would cost. */
export function copyOf<T>(value: T, copyAny: (value: T) => T): T {
  const copy = plainCopy(value, { values: MOST_PLAIN_VALUES }, LIMITS.jsonDepth);
  return copy === NOT_PLAIN ? copyAny(value) : (copy as T);
}

function plainCopy(
  value: unknown,
  left: { values: number },
  levels: number,
): Json | typeof NOT_PLAIN {
  if (--left.values < 0) return NOT_PLAIN;
  if (typeof value === "string") return value.isWellFormed() ? value : NOT_PLAIN;
  // Adding 0 turns -0 into 0, as JSON does.
  if (typeof value === "number")
    return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value + 0 : NOT_PLAIN;
  if (typeof value === "boolean" || value === null) return value;
  if (typeof value !== "object" || levels === 0 || "toJSON" in value) return NOT_PLAIN;
  if (Array.isArray(value)) {
    const items: Json[] = [];
    for (const item of value) {
      const copy = plainCopy(item, left, levels - 1);
      if (copy === NOT_PLAIN) return NOT_PLAIN;
      items.push(copy);
    }
    return items;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) return NOT_PLAIN;
  const fields: JsonObject = {};
  for (const key of Object.keys(value)) {
    const item = (value as Record<string, unknown>)[key];
    if (item === undefined) continue;
    const copy = plainCopy(item, left, levels - 1);
    if (copy === NOT_PLAIN || key === "__proto__" || !key.isWellFormed()) return NOT_PLAIN;
    fields[key] = copy;
  }
  return fields;
}
