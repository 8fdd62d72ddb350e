import type { AttributeType, Filter, Scalar } from "../../protocol/scope.ts";
import type { Comparison, Ordering } from "../ast.ts";
import { keysOf, spend } from "../budget.ts";
import { compare, numericOf } from "../compare.ts";
import { isList, isMap, type Value } from "../values.ts";
import { FAILS, negationOf, type Split } from "./combine.ts";
import {
  hasAny,
  hasNone,
  isStorable,
  NEVER,
  noneOf,
  oneOf,
  present,
  type ValueSet,
  valueSetOf,
} from "./sets.ts";

// Each function here tests a field against a value that is known but may be of any type, and gives
// what the evaluator would. Only values of the field's own type that a database can hold get through.

export interface FilterField {
  readonly name: string;
  readonly type: AttributeType;
}

export type TextOperator = "starts_with" | "ends_with" | "contains";

const ORDERINGS = {
  "<": ["lt", "ge"],
  "<=": ["le", "gt"],
  ">": ["gt", "le"],
  ">=": ["ge", "lt"],
} as const;

/** The same answer for every row that has the field. */
export function whereverPresent({ name }: FilterField, answer: boolean): Split {
  const split = { whenTrue: present(name), whenFalse: NEVER };
  return answer ? split : negationOf(split);
}

/** The value as a column of this type would hold it. Undefined if no row can equal it. */
function storedAs(type: AttributeType, value: Value): Scalar | undefined {
  if (typeof value === "string") return type === "string" && isStorable(value) ? value : undefined;
  if (typeof value === "boolean") return type === "boolean" ? value : undefined;
  // The evaluator also rounds an int to a double before comparing. Adding 0 turns -0 into 0.
  const number = Number(numericOf(value)) + 0;
  return type === "number" && Number.isFinite(number) ? number : undefined;
}

export function isAmong({ name, type }: FilterField, candidates: readonly Value[]): Split {
  const values = candidates.flatMap((value) => storedAs(type, value) ?? []);
  return { whenTrue: oneOf(name, values), whenFalse: noneOf(name, values) };
}

export function isMemberOf(field: FilterField, collection: Value): Split {
  if (isMap(collection)) return isAmong(field, keysOf(collection));
  if (!isList(collection)) return FAILS;
  spend(collection.length);
  return isAmong(field, collection);
}

export function comparesTo(field: FilterField, operator: Comparison, value: Value): Split {
  if (operator === "==") return isAmong(field, [value]);
  if (operator === "!=") return negationOf(isAmong(field, [value]));
  if (field.type === "string") {
    return typeof value === "string" ? ordersAsText(field, operator, value) : FAILS;
  }
  const sample = compare(operator, field.type === "number" ? 0 : false, value);
  if (typeof sample !== "boolean") return FAILS;
  if (field.type === "boolean") {
    const passing = [false, true].filter((held) => compare(operator, held, value));
    return isAmong(field, passing);
  }
  const bound = storedAs("number", value);
  // An infinity lies on the same side of every stored number.
  return bound === undefined ? whereverPresent(field, sample) : bounded(field, operator, bound);
}

function ordersAsText(field: FilterField, operator: Ordering, text: string): Split {
  if (!text.isWellFormed()) return FAILS;
  const nul = text.indexOf("\0");
  if (nul < 0) return bounded(field, operator, text);
  // Nothing storable lies between the text and its part before the NUL.
  return bounded(field, operator.startsWith("<") ? "<=" : ">", text.slice(0, nul));
}

function bounded({ name: field }: FilterField, operator: Ordering, value: Scalar): Split {
  const [op, opposite] = ORDERINGS[operator];
  return { whenTrue: { op, field, value }, whenFalse: { op: opposite, field, value } };
}

export function hasText(field: FilterField, op: TextOperator, value: Value): Split {
  // Half a surrogate pair can match half of a stored character, which SQL has no way to say.
  if (typeof value !== "string" || !value.isWellFormed()) return FAILS;
  if (value === "" || !isStorable(value)) return whereverPresent(field, value === "");
  const test = { op, field: field.name, value };
  return { whenTrue: { ...test, negated: false }, whenFalse: { ...test, negated: true } };
}

export function holdsItem({ name }: FilterField, item: Value): Split {
  const values = typeof item === "string" && isStorable(item) ? [item] : [];
  return { whenTrue: hasAny(name, values), whenFalse: hasNone(name, values) };
}

export function isEmpty(field: FilterField): Split {
  if (field.type !== "list") return isAmong(field, [""]);
  return {
    whenTrue: { op: "has_only", field: field.name, values: [] },
    whenFalse: { op: "has_other", field: field.name, values: [] },
  };
}

/** `list.exists(x, test)`, given the split of a test that only compares `x` with known values. */
export function hasItemWhere({ name: field }: FilterField, test: Split): Split {
  const [passing, failing] = [itemsIn(test.whenTrue), itemsIn(test.whenFalse)];
  return {
    whenTrue: passing.inverted
      ? { op: "has_other", field, values: passing.values }
      : hasAny(field, passing.values),
    whenFalse: failing.inverted
      ? hasNone(field, failing.values)
      : { op: "has_only", field, values: failing.values },
  };
}

/** Equalities on one field always merge into a single test, or else fold to a constant. */
function itemsIn(filter: Filter): ValueSet & { values: string[] } {
  const set = valueSetOf(filter) ?? { values: [], inverted: filter.op === "always" };
  return { values: set.values.map(String), inverted: set.inverted };
}
