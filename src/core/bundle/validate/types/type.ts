import { calculate, negate } from "../../../cel/arithmetic.ts";
import type { ExprOf } from "../../../cel/ast.ts";
import { withinBudget } from "../../../cel/budget.ts";
import { compare } from "../../../cel/compare.ts";
import { BUILTINS } from "../../../cel/functions.ts";
import type { Value } from "../../../cel/index.ts";
import {
  ConditionError,
  Duration,
  type Implementation,
  noOverload,
  timestampOf,
  typeOf,
  Uint,
} from "../../../cel/values.ts";

/** CEL's own names, as its errors give them. */
export type CelKind =
  | ("null" | "bool" | "int" | "uint" | "double" | "string")
  | ("list" | "map" | "timestamp" | "duration");

/** What is certain of a value. Whatever is left out may be anything. */
export interface Type {
  kinds?: readonly CelKind[];
  /** The only values that it can have. */
  choices?: AllowedValues;
  /** Whether it can be this number, and the numbers around which that changes. */
  range?: { admits(value: number): boolean; bounds: number[] };
  /** Lazy, as `field` is, because a schema may refer to itself. */
  item?(): Type;
  field?(name: string): FieldType;
}

export interface AllowedValues {
  values: ReadonlySet<Value>;
  /** Set where the values are names that the bundle declares. */
  noun?: "role" | "tool" | "agent";
}

export type FieldType =
  | { is: "required" | "optional"; type: Type }
  /** An `unlisted` field may be there all the same. */
  | { is: "unlisted" | "forbidden"; known: Iterable<string>; code?: string };

export const ANY: Type = {};
export const BOOL: Type = { kinds: ["bool"] };
export const STRING: Type = { kinds: ["string"] };
export const NUMBER: Type = { kinds: ["double"] };
export const MAP: Type = { kinds: ["map"] };
export const NUMERIC_KINDS: readonly CelKind[] = ["double", "int", "uint"];

export function listOf(item: Type): Type {
  return { kinds: ["list"], item: () => item };
}

export function oneOf(names: Iterable<string>, noun?: AllowedValues["noun"]): Type {
  return { ...STRING, choices: { values: new Set(names), noun } };
}

/** A map with these fields and no others. Reading another is reported under `code`. */
export function recordOf(entries: Iterable<readonly [string, Type]>, code?: string): Type {
  const fields = new Map(entries);
  return {
    ...MAP,
    field(name) {
      const type = fields.get(name);
      return type ? { is: "required", type } : { is: "forbidden", known: fields.keys(), code };
    },
  };
}

export function canBe({ kinds }: Type, wanted: readonly CelKind[]): boolean {
  return !kinds || kinds.some((kind) => wanted.includes(kind));
}

/** Numbers compare across their kinds. A test for null is a precaution, so it always passes. */
export function canEqual(a: Type, b: Type): boolean {
  if (!a.kinds || !b.kinds || [a, b].some(({ kinds }) => kinds?.join() === "null")) return true;
  return canBe(a, b.kinds) || (canBe(a, NUMERIC_KINDS) && canBe(b, NUMERIC_KINDS));
}

export function kindsOfEither(types: readonly Type[]): readonly CelKind[] | undefined {
  if (types.length === 0 || types.some(({ kinds }) => !kinds)) return undefined;
  return [...new Set(types.flatMap(({ kinds = [] }) => kinds))];
}

export function describe({ kinds }: Type): string {
  return kinds?.join(" or ") ?? "any value";
}

export type Operation = ExprOf<"compare" | "arithmetic" | "negate" | "call">;

const SAMPLES: Readonly<Record<CelKind, Value>> = {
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
    if (!(result instanceof ConditionError)) return [{ kinds: [typeOf(result) as CelKind] }];
    if (result.message === noOverload(name, first, ...rest).message) return [];
    // The sample's value was refused, and not its type. A conversion is named for what it gives.
    return [Object.hasOwn(SAMPLES, name) ? { kinds: [name as CelKind] } : ANY];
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
