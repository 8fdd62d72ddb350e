import type { Comparison } from "./ast.ts";
import { keysOf, spend, spendOnText } from "./budget.ts";
import {
  type CelResult,
  ConditionError,
  Duration,
  fieldOf,
  isList,
  isMap,
  noOverload,
  Timestamp,
  Uint,
  type Value,
} from "./values.ts";

// Were this false, `double(input.amount) > 100.0` would wave the text "NaN" through.
const UNORDERED = new ConditionError("NaN cannot be ordered");

export function numericOf(value: Value): number | bigint | undefined {
  if (typeof value === "number" || typeof value === "bigint") return value;
  return value instanceof Uint ? value.value : undefined;
}

function sign<T>(a: T, b: T): number {
  if (a === b) return 0;
  return a < b ? -1 : a > b ? 1 : Number.NaN;
}

/** JavaScript orders by UTF-16 unit, which puts an emoji before U+FFFD. CEL orders by code point. */
export function byCodePoint(a: string, b: string): number {
  const shared = Math.min(a.length, b.length);
  let at = 0;
  while (at < shared && a.charCodeAt(at) === b.charCodeAt(at)) at++;
  return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}

function orderText(a: string, b: string): number {
  spendOnText(Math.min(a.length, b.length));
  return byCodePoint(a, b);
}

/** Negative, zero, positive or NaN; `undefined` where the two types have no order. */
function order(a: Value, b: Value): number | undefined {
  if (typeof a === "string") return typeof b === "string" ? orderText(a, b) : undefined;
  if (typeof a === "boolean") return typeof b === "boolean" ? sign(a, b) : undefined;
  const x = numericOf(a);
  const y = numericOf(b);
  if (x !== undefined && y !== undefined) {
    return typeof x === typeof y ? sign(x, y) : sign(Number(x), Number(y));
  }
  if (a instanceof Timestamp && b instanceof Timestamp) {
    return a.epochMs - b.epochMs || a.extraNanos - b.extraNanos;
  }
  return a instanceof Duration && b instanceof Duration ? sign(a.nanos, b.nanos) : undefined;
}

function equals(a: Value, b: Value | undefined): boolean {
  if (b === undefined) return false;
  if (typeof a === "string") {
    if (typeof b !== "string" || a.length !== b.length) return false;
    spendOnText(a.length);
    return a === b;
  }
  if (isList(a)) {
    if (!isList(b) || a.length !== b.length) return false;
    spend(a.length);
    return a.every((item, at) => equals(item, b[at]));
  }
  if (isMap(a)) {
    if (!isMap(b)) return false;
    const keys = keysOf(a);
    return (
      keys.length === keysOf(b).length &&
      keys.every((key) => equals(a[key] ?? null, fieldOf(b, key)))
    );
  }
  return a === b || order(a, b) === 0;
}

export function compare(operator: Comparison, a: Value, b: Value): boolean | ConditionError {
  if (operator === "==") return equals(a, b);
  if (operator === "!=") return !equals(a, b);
  const difference = order(a, b);
  if (difference === undefined) return noOverload(operator, a, b);
  if (Number.isNaN(difference)) return UNORDERED;
  switch (operator) {
    case "<":
      return difference < 0;
    case "<=":
      return difference <= 0;
    case ">":
      return difference > 0;
    case ">=":
      return difference >= 0;
  }
}

export function isIn(item: Value, collection: Value): CelResult {
  if (isList(collection)) {
    spend(collection.length);
    for (const member of collection) if (equals(item, member)) return true;
    return false;
  }
  if (!isMap(collection)) return noOverload("in", item, collection);
  if (typeof item !== "string") return false;
  spendOnText(item.length);
  return fieldOf(collection, item) !== undefined;
}
