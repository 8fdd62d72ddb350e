import type { Arithmetic } from "./ast.ts";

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
