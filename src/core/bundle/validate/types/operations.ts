import { calculate, negate } from "../../../cel/arithmetic.ts";
import type { ExprOf } from "../../../cel/ast.ts";
import { withinBudget } from "../../../cel/budget.ts";
import { compare } from "../../../cel/compare.ts";
import { BUILTINS } from "../../../cel/functions.ts";
import {
  ConditionError,
  Duration,
  type Implementation,
  noOverload,
  timestampOf,
  typeOf,
  Uint,
  type Value,
} from "../../../cel/values.ts";
import { ANY, type Kind, kindsOfEither, type Type } from "./type.ts";

export type Operation = ExprOf<"compare" | "arithmetic" | "negate" | "call">;

const SAMPLES: Readonly<Record<Kind, Value>> = {
  null: null,
  bool: true,
  int: 1n,
  uint: new Uint(1n),
  double: 1,
  string: "1",
  list: [],
  map: {},
  timestamp: timestampOf(0),
  duration: new Duration(1n),
};

/** Learns what an operation takes and gives by running it, so no table can drift from the evaluator. */
export class Operations {
  readonly #results = new Map<string, Type | undefined>();

  /** Undefined if no values of these types could do. */
  resultOf(operation: Operation, operands: readonly Type[]): Type | undefined {
    const key = [nameOf(operation), ...operands.map(({ kinds }) => kinds)].join(" ");
    if (!this.#results.has(key)) this.#results.set(key, tryOut(operation, operands));
    return this.#results.get(key);
  }
}

export function nameOf(operation: Operation): string {
  if (operation.kind === "call") return operation.name;
  return "operator" in operation ? operation.operator : "-";
}

function tryOut(operation: Operation, operands: readonly Type[]): Type | undefined {
  const name = nameOf(operation);
  if (name === "dyn") return ANY;
  const run = implementationOf(operation);
  const results = combinationsOf(operands).flatMap(([first = null, ...rest]): Type[] => {
    const result = withinBudget(() => run(first, ...rest), undefined);
    if (result === undefined) return [];
    if (!(result instanceof ConditionError)) return [{ kinds: [typeOf(result) as Kind] }];
    if (result.message === noOverload(name, first, ...rest).message) return [];
    // The sample's value was refused, and not its type. A conversion is named for what it gives.
    return [Object.hasOwn(SAMPLES, name) ? { kinds: [name as Kind] } : ANY];
  });
  return results.length > 0 ? { kinds: kindsOfEither(results) } : undefined;
}

function implementationOf(operation: Operation): Implementation {
  if (operation.kind === "call") return BUILTINS.get(operation.name)?.run ?? (() => undefined);
  if (operation.kind === "compare") return (a, b = null) => compare(operation.operator, a, b);
  if (operation.kind === "arithmetic") return (a, b = null) => calculate(operation.operator, a, b);
  return negate;
}

function combinationsOf([first, ...rest]: readonly Type[]): Value[][] {
  if (!first) return [[]];
  const samples = first.kinds?.map((kind) => SAMPLES[kind]) ?? Object.values(SAMPLES);
  return combinationsOf(rest).flatMap((others) => samples.map((sample) => [sample, ...others]));
}
