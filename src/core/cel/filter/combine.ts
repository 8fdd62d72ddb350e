import type { Filter } from "../../protocol/scope.ts";
import type { FilterLeaf } from "../query/leaf.ts";
import {
  ALWAYS,
  complementOf,
  hasAny,
  hasNone,
  NEVER,
  noneOf,
  oneOf,
  present,
  unionOf,
  valueSetOf,
} from "./sets.ts";

type Junction = "and" | "or";
export function allOf(filters: readonly Filter[]): Filter {
  return combine("and", filters);
}

export function anyOf(filters: readonly Filter[]): Filter {
  return combine("or", filters);
}

/** Equal for equal filters, since every filter here is built with its parts in one order. */
export function keyOf(filter: Filter): string {
  const key =
    keys.get(filter) ?? ("filters" in filter ? junctionKeyOf(filter) : JSON.stringify(filter));
  keys.set(filter, key);
  return key;
}

const keys = new WeakMap<Filter, string>();

function junctionKeyOf({ op, filters }: Extract<Filter, { filters: unknown }>): string {
  return `{"op":"${op}","filters":[${filters.map(keyOf)}]}`;
}

/** The result is the same in whatever order `filters` come, and is never an empty junction. */
function combine(op: Junction, filters: readonly Filter[]): Filter {
  const [neutral, decisive] = op === "and" ? [ALWAYS, NEVER] : [NEVER, ALWAYS];
  // Whatever is built here is in this form already.
  const [first = neutral, second] = filters.filter((it) => it.op !== neutral.op);
  if (!second) return first;
  const parts: Filter[] = [];
  const leaves: FilterLeaf[] = [];
  for (const filter of filters) {
    for (const part of "filters" in filter && filter.op === op ? filter.filters : [filter]) {
      if ("field" in part) leaves.push(part);
      else if (part.op !== neutral.op) parts.push(part);
    }
  }
  for (const [field, tests] of Map.groupBy(leaves, (leaf) => leaf.field)) {
    for (const merged of mergeField(op, field, tests)) parts.push(merged);
  }
  if (parts.some((it) => it.op === decisive.op)) return decisive;
  if (parts.length <= 1) return parts[0] ?? neutral;

  const keyed = parts.map((part) => ({ part, key: keyOf(part) }));
  keyed.sort((a, b) => (a.key < b.key ? -1 : 1));
  const kept = keyed.filter(({ key }, at) => key !== keyed[at + 1]?.key).map(({ part }) => part);
  return kept.length > 1 ? { op, filters: kept } : (kept[0] ?? neutral);
}

function mergeField(op: Junction, field: string, leaves: readonly FilterLeaf[]): Filter[] {
  if (leaves.length === 1) return [...leaves];
  const tests = [...Map.groupBy(leaves, (leaf) => familyOf(op, leaf))].flatMap(([family, kin]) =>
    family ? MERGERS[family](op, field, kin) : kin,
  );
  // Every test but `absent` implies that the field is present.
  const mayBeAbsent = tests.some((test) => test.op === "absent");
  const narrower = tests.filter((test) => test.op !== "present");
  if (op === "or") {
    if (narrower.length === tests.length && !hasOpposites(tests)) return tests;
    return [mayBeAbsent ? ALWAYS : present(field)];
  }
  if (mayBeAbsent && tests.some((test) => test.op !== "absent")) return [NEVER];
  return narrower.length > 0 ? narrower : tests;
}

type Family = "values" | "members" | "below" | "above";
type Merger = (op: Junction, field: string, kin: readonly FilterLeaf[]) => Filter;

/** Tests of one field and one family can always be said as a single test. */
function familyOf(op: Junction, leaf: FilterLeaf): Family | undefined {
  if (valueSetOf(leaf)) return "values";
  if (leaf.op === (op === "or" ? "has_any" : "has_none")) return "members";
  if (!("value" in leaf) || typeof leaf.value !== "number") return undefined;
  return leaf.op === "lt" || leaf.op === "le" ? "below" : "above";
}

const MERGERS: Readonly<Record<Family, Merger>> = {
  values(op, field, kin) {
    const sets = kin.flatMap((leaf) => valueSetOf(leaf) ?? []);
    const set = op === "or" ? unionOf(sets) : complementOf(unionOf(sets.map(complementOf)));
    return (set.inverted ? noneOf : oneOf)(field, set.values);
  },
  members(op, field, kin) {
    const values = kin.flatMap((leaf) => ("values" in leaf ? leaf.values.map(String) : []));
    return (op === "or" ? hasAny : hasNone)(field, values);
  },
  below: (op, _field, kin) => outermost(op, kin, 1),
  above: (op, _field, kin) => outermost(op, kin, -1),
};

/** Of bounds on one side, `or` needs only the loosest and `and` only the tightest. */
function outermost(op: Junction, bounds: readonly FilterLeaf[], direction: number): Filter {
  const reach = (leaf: FilterLeaf): number =>
    "value" in leaf ? Number(leaf.value) * direction : 0;
  const inclusive = (leaf: FilterLeaf): number => Number(leaf.op === "le" || leaf.op === "ge");
  const loosening = bounds.toSorted((a, b) => reach(a) - reach(b) || inclusive(a) - inclusive(b));
  return loosening.at(op === "or" ? -1 : 0) ?? NEVER;
}

/** Whether one test passes just the present values that another fails. */
function hasOpposites(tests: readonly Filter[]): boolean {
  if (tests.length < 2) return false;
  const known = new Set(tests.map(keyOf));
  return tests.some((test) => {
    const opposite = oppositeOf(test);
    return opposite !== undefined && known.has(keyOf(opposite));
  });
}

function oppositeOf(test: Filter): Filter | undefined {
  if ("negated" in test) return { ...test, negated: !test.negated };
  if (test.op === "lt") return { ...test, op: "ge" };
  if (test.op === "le") return { ...test, op: "gt" };
  if (test.op === "has_any") return { ...test, op: "has_none" };
  return test.op === "has_only" ? { ...test, op: "has_other" } : undefined;
}

/** The rows on which a condition is true, and those on which it is false. On the rest it fails. */
export interface Split {
  readonly whenTrue: Filter;
  readonly whenFalse: Filter;
}

export const HOLDS: Split = { whenTrue: ALWAYS, whenFalse: NEVER };
export const FAILS: Split = { whenTrue: NEVER, whenFalse: NEVER };

export function negationOf({ whenTrue, whenFalse }: Split): Split {
  return { whenTrue: whenFalse, whenFalse: whenTrue };
}

/** The split of a result that is the same for every row. */
export function constantSplit(result: unknown): Split {
  if (typeof result !== "boolean") return FAILS;
  return result ? HOLDS : negationOf(HOLDS);
}

/** As in CEL, one true operand outweighs any that fail. */
export function disjunctionOf(splits: readonly Split[]): Split {
  return {
    whenTrue: anyOf(splits.map((split) => split.whenTrue)),
    whenFalse: allOf(splits.map((split) => split.whenFalse)),
  };
}

export function conjunctionOf(splits: readonly Split[]): Split {
  return negationOf(disjunctionOf(splits.map(negationOf)));
}

export function choiceOf(test: Split, ifTrue: Split, ifFalse: Split): Split {
  const where = (side: keyof Split): Filter =>
    anyOf([allOf([test.whenTrue, ifTrue[side]]), allOf([test.whenFalse, ifFalse[side]])]);
  return { whenTrue: where("whenTrue"), whenFalse: where("whenFalse") };
}

/** The rows on which the condition does not fail. */
export function decidedIn({ whenTrue, whenFalse }: Split): Filter {
  return anyOf([whenTrue, whenFalse]);
}
