import type { Filter, Scalar } from "../../protocol/scope.ts";

export const ALWAYS: Filter = Object.freeze({ op: "always" });
export const NEVER: Filter = Object.freeze({ op: "never" });

/** The values that a field may hold: those listed, or all but those. */
export interface ValueSet {
  readonly values: readonly Scalar[];
  readonly inverted: boolean;
}

export function present(field: string): Filter {
  return { op: "present", field };
}

/** Postgres refuses a NUL, and a driver turns half a surrogate pair into another character. */
export function isStorable(text: string): boolean {
  return !text.includes("\0") && text.isWellFormed();
}

function sortedSet<T extends Scalar>(values: readonly T[]): T[] {
  return [...new Set(values)].sort((a, b) => (a < b ? -1 : 1));
}

export function oneOf(field: string, listed: readonly Scalar[]): Filter {
  const values = sortedSet(listed);
  const [value] = values;
  if (value === undefined) return NEVER;
  if (values.length === 1) return { op: "eq", field, value };
  return typeof value === "boolean" ? present(field) : { op: "in", field, values };
}

export function noneOf(field: string, listed: readonly Scalar[]): Filter {
  const values = sortedSet(listed);
  const [value] = values;
  if (value === undefined) return present(field);
  if (typeof value === "boolean") return values.length === 1 ? oneOf(field, [!value]) : NEVER;
  return values.length === 1 ? { op: "ne", field, value } : { op: "not_in", field, values };
}

export function hasAny(field: string, values: readonly string[]): Filter {
  return values.length === 0 ? NEVER : { op: "has_any", field, values: sortedSet(values) };
}

export function hasNone(field: string, values: readonly string[]): Filter {
  return values.length === 0
    ? present(field)
    : { op: "has_none", field, values: sortedSet(values) };
}

/** The set that a filter tests its field against, if that is all it does. */
export function valueSetOf(filter: Filter): ValueSet | undefined {
  switch (filter.op) {
    case "eq":
    case "ne":
      return { values: [filter.value], inverted: filter.op === "ne" };
    case "in":
    case "not_in":
      return { values: filter.values, inverted: filter.op === "not_in" };
    case "present":
      return { values: [], inverted: true };
    default:
      return undefined;
  }
}

export function complementOf({ values, inverted }: ValueSet): ValueSet {
  return { values, inverted: !inverted };
}

export function unionOf(sets: readonly ValueSet[]): ValueSet {
  const listed = sets.flatMap((set) => (set.inverted ? [] : set.values));
  const [first, ...others] = sets.filter((set) => set.inverted);
  if (!first) return { values: listed, inverted: false };
  const admitted = new Set(listed);
  let excluded = first.values.filter((value) => !admitted.has(value));
  for (const { values } of others) {
    const alsoExcluded = new Set(values);
    excluded = excluded.filter((value) => alsoExcluded.has(value));
  }
  return { values: excluded, inverted: true };
}
