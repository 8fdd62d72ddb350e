import { type Json, type JsonObject, parseJson } from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import type { Filter, PermissionScope } from "../../core/protocol/scope.ts";
import { exactText } from "./request.ts";

const NOT_PLAIN = Symbol();
const MOST_PLAIN_VALUES = 1000;

/** A copy as JSON carries it, in which a `Date` is text. Small, plain data is copied without the text. */
export function copyAsJson<T extends object>(parts: T): T {
  const copy = plainCopy(parts, { values: MOST_PLAIN_VALUES }, LIMITS.jsonDepth);
  return (copy === NOT_PLAIN ? parseJson(exactText(parts), "the request") : copy) as T;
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

/** Scopes share the parts of their filters, and a caller may change the one that it gets. */
export function withOwnFilters(scope: PermissionScope): PermissionScope {
  const redactions = scope.redactions.map((it) => ({ ...it, filter: copyFilter(it.filter) }));
  return { ...scope, filter: copyFilter(scope.filter), redactions };
}

function copyFilter(filter: Filter): Filter {
  if ("filters" in filter) return { op: filter.op, filters: filter.filters.map(copyFilter) };
  return "values" in filter ? ({ ...filter, values: [...filter.values] } as Filter) : { ...filter };
}
