import type { Arithmetic } from "./ast.ts";
import { spend, spendOnText } from "./budget.ts";
import { checkedDuration, checkedTimestamp } from "./time.ts";
import {
  type CelResult,
  ConditionError,
  checkedInt,
  checkedUint,
  Duration,
  isList,
  noOverload,
  Timestamp,
  Uint,
  type Value,
} from "./values.ts";

const DIVISION_BY_ZERO = new ConditionError("division by zero");

export function calculate(operator: Arithmetic, a: Value, b: Value): CelResult {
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
  checked: (exact: bigint) => CelResult,
): CelResult {
  if (operator === "+") return checked(a + b);
  if (operator === "-") return checked(a - b);
  if (operator === "*") return checked(a * b);
  if (b === 0n) return DIVISION_BY_ZERO;
  return checked(operator === "/" ? a / b : a % b);
}

function add(a: Value, b: Value): CelResult | undefined {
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

function subtract(a: Value, b: Value): CelResult | undefined {
  if (b instanceof Duration && (a instanceof Timestamp || a instanceof Duration)) {
    return add(a, new Duration(-b.nanos));
  }
  if (a instanceof Timestamp && b instanceof Timestamp) return checkedDuration(a.nanos - b.nanos);
  return undefined;
}

export function negate(value: Value): CelResult {
  if (typeof value === "number") return -value;
  return typeof value === "bigint" ? checkedInt(-value) : noOverload("-", value);
}

/** A number as `units / scale`, where both are exact and `scale` is a power of ten. */
interface Decimal {
  units: number;
  scale: number;
}

const MAX_SCALE = 1e9;
/** Every decimal of up to 15 digits has a double of its own. */
const DIGITS = 15;
const MAX_UNITS = 10 ** DIGITS;

type Operator = Exclude<Arithmetic, "%">;

/**
 * Arithmetic on doubles that takes short decimals as they are written, so that 0.1 + 0.2 is 0.3.
 * Any other operand gives the IEEE 754 result.
 */
export function calculateDecimal(operator: Operator, a: number, b: number): number {
  const [x, y] = [decimalOf(a), decimalOf(b)];
  if (!x || !y) return apply(operator, a, b);
  if (operator === "*") {
    const units = x.units * y.units;
    return Number.isSafeInteger(units) ? units / (x.scale * y.scale) : a * b;
  }
  const scale = Math.max(x.scale, y.scale);
  const [left, right] = [x.units * (scale / x.scale), y.units * (scale / y.scale)];
  if (!Number.isSafeInteger(Math.abs(left) + Math.abs(right))) return apply(operator, a, b);
  return operator === "/" ? left / right : apply(operator, left, right) / scale;
}

/** Removes the error that adding decimals as doubles leaves in the last digits of their sum. */
export function roundSum(sum: number): number {
  return Number.isInteger(sum) ? sum : Number(sum.toPrecision(DIGITS));
}

function decimalOf(value: number): Decimal | undefined {
  for (let scale = 1; scale <= MAX_SCALE; scale *= 10) {
    const units = Math.round(value * scale);
    if (Math.abs(units) < MAX_UNITS && units / scale === value) return { units, scale };
  }
  return undefined;
}

function apply(operator: Operator, a: number, b: number): number {
  if (operator === "+") return a + b;
  if (operator === "-") return a - b;
  return operator === "*" ? a * b : a / b;
}
