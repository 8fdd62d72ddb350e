import { CountersignError } from "../../protocol/errors.ts";
import { ownEntry } from "../../protocol/json.ts";
import type { AttributeType, Filter, PermissionScope, Scalar } from "../../protocol/scope.ts";
import { isStorable } from "../filter/sets.ts";

export type ScopeField = PermissionScope["fields"][string];
export type FilterLeaf = Extract<Filter, { field: string }>;
export type TextLeaf = Extract<FilterLeaf, { negated: boolean }>;
export type ListTest = Extract<FilterLeaf, { op: `has_${string}` }>;

/** What a filter is turned into: a boolean, SQL, a JSON path. */
export interface FilterTranslator<T> {
  /** Of no parts, `all` is true and `any` is false. */
  all(parts: T[]): T;
  any(parts: T[]): T;
  /** The test and its values are of the field's type. */
  leaf(test: FilterLeaf, field: ScopeField): T;
}

export function translate<T>(
  filter: Filter,
  fields: PermissionScope["fields"],
  target: FilterTranslator<T>,
): T {
  const each = (filters: Filter[]): T[] => filters.map((part) => translate(part, fields, target));
  switch (filter.op) {
    case "always":
      return target.all([]);
    case "never":
      return target.any([]);
    case "and":
      return target.all(each(filter.filters));
    case "or":
      return target.any(each(filter.filters));
    default: {
      const field = ownEntry(fields, filter.field);
      if (!field) {
        const message = `the scope tests "${filter.field}", which is not one of its fields`;
        throw new CountersignError("invalid_input", message);
      }
      const test = ofType(filter, field.type);
      return test ? target.leaf(test, field) : target.any([]);
    }
  }
}

/** Settles comparisons across types, which a database would coerce. Undefined if none can pass. */
function ofType(test: FilterLeaf, type: AttributeType): FilterLeaf | undefined {
  const present: FilterLeaf = { op: "present", field: test.field };
  switch (test.op) {
    case "present":
    case "absent":
      return test;
    case "ne":
      return typeof test.value === type ? test : present;
    case "in":
    case "not_in": {
      const values = test.values.filter((value) => typeof value === type);
      if (values.length > 0) return { ...test, values };
      return test.op === "in" ? undefined : present;
    }
    case "starts_with":
    case "ends_with":
    case "contains":
      if (type !== "string") return undefined;
      if (test.value !== "") return test;
      return test.negated ? undefined : present;
    case "has_any":
    case "has_none":
    case "has_only":
    case "has_other":
      return type === "list" ? test : undefined;
    default:
      return typeof test.value === type ? test : undefined;
  }
}

/** Each list test asks whether there is, or is not, an element inside or outside its values. */
export const LIST_TESTS: Record<ListTest["op"], { exists: boolean; inside: boolean }> = {
  has_any: { exists: true, inside: true },
  has_none: { exists: false, inside: true },
  has_other: { exists: true, inside: false },
  has_only: { exists: false, inside: false },
};

/** Refuses what a driver would alter on the way, since the result could equal another's value. */
export function storable<T extends Scalar>(value: T): T {
  const altered =
    typeof value === "string"
      ? !isStorable(value)
      : typeof value === "number" && !Number.isFinite(value);
  if (!altered) return value;
  throw new CountersignError(
    "invalid_input",
    "the scope holds a value that a database cannot compare: a NUL, half of a surrogate pair or a number that is not finite",
  );
}
