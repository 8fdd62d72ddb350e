import type { Arithmetic } from "./ast.ts";
import { spend, spendOnText } from "./budget.ts";
import { calculateDecimal } from "./decimal.ts";
import { checkedDuration, checkedTimestamp } from "./time.ts";
import {
  ConditionError,
  checkedInt,
  checkedUint,
  Duration,
  isList,
  noOverload,
  type Result,
  Timestamp,
  Uint,
  type Value,
} from "./values.ts";

const DIVISION_BY_ZERO = new ConditionError("division by zero");

export function calculate(operator: Arithmetic, a: Value, b: Value): Result {
  if (typeof a === "number" && typeof b === "number" && operator !== "%") {
    return calculateDecimal(operator, a, b);
  }
  if (typeof a === "bigint" && typeof b === "bigint") return onIntegers(operator, a, b, checkedInt);
  if (a instanceof Uint && b instanceof Uint) {
    return onIntegers(operator, a.value, b.value, checkedUint);
  }
  const result = operator === "+" ? add(a, b) : operator === "-" ? subtract(a, b) : undefined;
  return result ?? noOverload(operator, a, b);
}

function onIntegers(
  operator: Arithmetic,
  a: bigint,
  b: bigint,
  checked: (exact: bigint) => Result,
): Result {
  if (operator === "+") return checked(a + b);
  if (operator === "-") return checked(a - b);
  if (operator === "*") return checked(a * b);
  if (b === 0n) return DIVISION_BY_ZERO;
  return checked(operator === "/" ? a / b : a % b);
}

function add(a: Value, b: Value): Result | undefined {
  if (typeof a === "string" && typeof b === "string") {
    spendOnText(a.length + b.length);
    return a + b;
  }
  if (isList(a) && isList(b)) {
    spend(a.length + b.length);
    return a.concat(b);
  }
  if (a instanceof Duration && b instanceof Duration) return checkedDuration(a.nanos + b.nanos);
  if (a instanceof Duration && b instanceof Timestamp) return add(b, a);
  if (a instanceof Timestamp && b instanceof Duration) return checkedTimestamp(a.nanos + b.nanos);
  return undefined;
}

function subtract(a: Value, b: Value): Result | undefined {
  if (b instanceof Duration && (a instanceof Timestamp || a instanceof Duration)) {
    return add(a, new Duration(-b.nanos));
  }
  if (a instanceof Timestamp && b instanceof Timestamp) return checkedDuration(a.nanos - b.nanos);
  return undefined;
}

export function negate(value: Value): Result {
  if (typeof value === "number") return -value;
  return typeof value === "bigint" ? checkedInt(-value) : noOverload("-", value);
}
