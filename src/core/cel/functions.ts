import { keysOf } from "./budget.ts";
import { CONVERSIONS } from "./conversions.ts";
import { matches } from "./regex.ts";
import { countCodePoints, STRING_METHODS } from "./strings.ts";
import { TIME_ACCESSORS } from "./time.ts";
import { type Implementation, isList, isMap } from "./values.ts";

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
