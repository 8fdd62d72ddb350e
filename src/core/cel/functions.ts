import { keysOf, spend } from "./budget.ts";
import { numericOf } from "./compare.ts";
import { matches } from "./regex.ts";
import { countCodePoints, STRING_METHODS } from "./strings.ts";
import {
  checkedTimestamp,
  formatDuration,
  formatTimestamp,
  parseDuration,
  parseTimestamp,
  SECOND,
  TIME_ACCESSORS,
} from "./time.ts";
import {
  type CelResult,
  ConditionError,
  checkedInt,
  checkedUint,
  Duration,
  type Implementation,
  isList,
  isMap,
  Timestamp,
  type Value,
} from "./values.ts";

const INTEGER = /^[+-]?0*\d{1,20}$/;
const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const NOT_FINITE = /^(?:NaN|[+-]?Infinity)$/;
const TRUE = /^(?:1|t|T|true|True|TRUE)$/;
const FALSE = /^(?:0|f|F|false|False|FALSE)$/;

const NOT_AN_INTEGER = new ConditionError("the string is not a 64-bit integer");
const NOT_A_DOUBLE = new ConditionError("the string is not a double");
const NOT_A_BOOL = new ConditionError("the string is not a bool");
const OUT_OF_RANGE = new ConditionError("the double is out of the integer's range");

function toInteger(
  value: Value,
  above: number,
  checked: (exact: bigint) => CelResult,
): CelResult | undefined {
  if (typeof value === "string")
    return INTEGER.test(value) ? checked(BigInt(value)) : NOT_AN_INTEGER;
  const numeric = numericOf(value);
  if (typeof numeric !== "number") return numeric === undefined ? undefined : checked(numeric);
  return numeric > above && numeric < 2 ** 64 ? checked(BigInt(Math.trunc(numeric))) : OUT_OF_RANGE;
}

function parseDouble(text: string): CelResult {
  const value = Number(text);
  return (Number.isFinite(value) ? DECIMAL : NOT_FINITE).test(text) ? value : NOT_A_DOUBLE;
}

/** Parsing is slower than scanning, so it costs a step for each character. */
function conversion(convert: Implementation): Implementation {
  return (value) => {
    if (typeof value === "string") spend(value.length);
    return convert(value);
  };
}

export const CONVERSIONS: Readonly<Record<string, Implementation>> = {
  dyn: (value) => value,
  string: (value) => {
    if (typeof value === "string" || typeof value === "boolean") return String(value);
    if (value instanceof Timestamp) return formatTimestamp(value);
    return value instanceof Duration ? formatDuration(value) : numericOf(value)?.toString();
  },
  int: conversion((value) =>
    value instanceof Timestamp
      ? BigInt(Math.floor(value.epochMs / 1000))
      : toInteger(value, -(2 ** 63), checkedInt),
  ),
  uint: conversion((value) => toInteger(value, -Number.MIN_VALUE, checkedUint)),
  double: conversion((value) => {
    if (typeof value === "string") return parseDouble(value);
    const numeric = numericOf(value);
    return numeric === undefined ? undefined : Number(numeric);
  }),
  bool: conversion((value) => {
    if (typeof value !== "string") return typeof value === "boolean" ? value : undefined;
    return TRUE.test(value) || (FALSE.test(value) ? false : NOT_A_BOOL);
  }),
  timestamp: conversion((value) => {
    if (typeof value === "string") return parseTimestamp(value);
    if (typeof value === "bigint") return checkedTimestamp(value * SECOND);
    return value instanceof Timestamp ? value : undefined;
  }),
  duration: conversion((value) => {
    if (typeof value === "string") return parseDuration(value);
    return value instanceof Duration ? value : undefined;
  }),
};

export interface Builtin {
  readonly style: "function" | "method" | "either";
  /** How many arguments it takes, a method's receiver included. */
  readonly fewest: number;
  readonly most: number;
  readonly run: Implementation;
}

const size: Implementation = (value) => {
  if (typeof value === "string") return countCodePoints(value);
  if (isList(value)) return BigInt(value.length);
  return isMap(value) ? BigInt(keysOf(value).length) : undefined;
};

const builtins = new Map<string, Builtin>([
  ["size", { style: "either", fewest: 1, most: 1, run: size }],
  ["matches", { style: "either", fewest: 2, most: 2, run: matches }],
]);
for (const [name, run] of Object.entries(CONVERSIONS)) {
  builtins.set(name, { style: "function", fewest: 1, most: 1, run });
}
for (const [name, run] of Object.entries(TIME_ACCESSORS)) {
  builtins.set(name, { style: "method", fewest: 1, most: 2, run });
}
for (const [name, [fewest, most, run]] of Object.entries(STRING_METHODS)) {
  builtins.set(name, { style: "method", fewest: fewest + 1, most: most + 1, run });
}

/** Every function that a condition may call. */
export const BUILTINS: ReadonlyMap<string, Builtin> = builtins;
