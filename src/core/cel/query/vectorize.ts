import { CountersignError } from "../../protocol/errors.ts";
import { byteLength } from "../../protocol/json.ts";
import type { PermissionScope, Scalar } from "../../protocol/scope.ts";
import { type FilterLeaf, type ScopeField, storable, translate } from "./leaf.ts";
import { holds } from "./matches.ts";

type VectorizeRange = Partial<Record<"$lt" | "$lte" | "$gt" | "$gte", Scalar>>;
type VectorizeTest = { $eq: Scalar } | { $in: Scalar[] } | VectorizeRange;

/** A Vectorize metadata filter. Its keys are the scope's SQL columns, and all must hold. */
export type VectorizeFilter = Record<string, VectorizeTest>;

const FILTER_BYTES = 2048;
const METADATA_INDEXES = 10;
/** An index keeps 64 bytes, cut between characters, so a longer text can be left as 61. */
const EXACT_TEXT_BYTES = 60;
const KEY = /^(?!\$)[^".|]{1,512}$/;
const RANGES = { lt: "$lt", le: "$lte", gt: "$gt", ge: "$gte" } as const;

interface Test {
  leaf: FilterLeaf;
  field: ScopeField;
}

/** Tests that must all pass, or why the filter is not of that form. */
type Conjunction = Test[] | "never" | "alternatives";

/** The scope as a Vectorize filter, tenant included. Throws where that cannot be exact. */
export function toVectorize(scope: PermissionScope): VectorizeFilter {
  const tenantId = exact(scope.tenantId, scope.tenantColumn);
  const tests = translate<Conjunction>(scope.filter, scope.fields, {
    all,
    any,
    leaf: (leaf, field) => [{ leaf, field }],
  });
  if (tests === "alternatives") refuse("it has alternatives, and a filter has no `or`");
  // An empty `$in` has no documented meaning. A range that holds no value has.
  const nothing = (): VectorizeFilter =>
    withinLimits({ [scope.tenantColumn]: { $gt: tenantId, $lt: tenantId } });
  if (tests === "never") return nothing();

  const tenant: Test = {
    leaf: { op: "eq", field: "tenantId", value: tenantId },
    field: { type: "string", column: scope.tenantColumn },
  };
  const entries: [string, VectorizeTest][] = [];
  for (const [key, group] of Map.groupBy([tenant, ...tests], ({ field }) => field.column)) {
    const values = allowedValues(group)?.map((value) => exact(value, key));
    if (!values) {
      entries.push([key, toRange(group, key)]);
      continue;
    }
    const [first] = values;
    if (first === undefined) return nothing();
    entries.push([key, values.length === 1 ? { $eq: first } : { $in: values }]);
  }
  return withinLimits(Object.fromEntries(entries));
}

function all(parts: Conjunction[]): Conjunction {
  if (parts.includes("never")) return "never";
  return parts.every((part) => Array.isArray(part)) ? parts.flat() : "alternatives";
}

/** The one `or` that a filter can say is a choice among values of one key. */
function any(parts: Conjunction[]): Conjunction {
  const possible = parts.filter((part) => part !== "never");
  if (possible.length <= 1) return possible[0] ?? "never";
  if (possible.some((part) => part.length === 0)) return [];
  if (!possible.every((part) => Array.isArray(part))) return "alternatives";
  const [first, ...others] = possible.flat();
  if (!first || others.some(({ leaf }) => leaf.field !== first.leaf.field)) return "alternatives";
  const choices = possible.map(allowedValues);
  if (!choices.every((values) => values !== undefined)) return "alternatives";
  return [{ ...first, leaf: { op: "in", field: first.leaf.field, values: choices.flat() } }];
}

/** The values that pass all of one key's tests, if they can be listed. */
function allowedValues(group: Test[]): Scalar[] | undefined {
  const candidates = group.map(candidatesOf).find((values) => values !== undefined);
  if (!candidates) return undefined;
  return [...new Set(candidates)].filter((value) => group.every(({ leaf }) => holds(leaf, value)));
}

function candidatesOf({ leaf, field }: Test): Scalar[] | undefined {
  if (leaf.op === "eq") return [leaf.value];
  if (leaf.op === "in") return leaf.values;
  return field.type === "boolean" && leaf.op !== "absent" ? [false, true] : undefined;
}

function toRange(group: Test[], key: string): VectorizeRange {
  const bounds = group.flatMap((test) => boundsOf(test, key));
  if (bounds.length === 0) refuse(`a filter cannot ask whether "${key}" is present`);
  const range: VectorizeRange = {};
  for (const bound of bounds) {
    // Of two bounds on one side, the looser is the one that the other's value satisfies.
    const implied = bounds.some((other) => other.op[0] === bound.op[0] && tighter(other, bound));
    if (typeof bound.value === "string" && /\P{ASCII}/u.test(bound.value)) {
      refuse(`the order of text outside ASCII, which "${key}" depends on, is not documented`);
    }
    if (!implied) range[RANGES[bound.op]] = exact(bound.value, key);
  }
  return range;
}

interface Bound {
  op: keyof typeof RANGES;
  field: string;
  value: Scalar;
}

function tighter(bound: Bound, than: Bound): boolean {
  if (bound.value !== than.value) return holds(than, bound.value);
  return bound.op.endsWith("t") && than.op.endsWith("e");
}

function boundsOf({ leaf, field }: Test, key: string): Bound[] {
  if (field.type === "list") refuse(`"${key}" is a list, and lists cannot be indexed`);
  switch (leaf.op) {
    case "present":
      return [];
    case "lt":
    case "le":
    case "gt":
    case "ge":
      return [{ ...leaf, op: leaf.op }];
    case "ne":
    case "not_in":
      return refuse(`$ne and $nin are not documented to leave out a vector that has no "${key}"`);
    case "absent":
      return refuse(`a filter cannot ask whether "${key}" is absent`);
    default: {
      if (leaf.op !== "starts_with" || leaf.negated) {
        refuse(`a filter cannot look inside the text of "${key}"`);
      }
      const last = leaf.value.charCodeAt(leaf.value.length - 1);
      const next = leaf.value.slice(0, -1) + String.fromCharCode(last + 1);
      return [
        { op: "ge", field: leaf.field, value: leaf.value },
        { op: "lt", field: leaf.field, value: next },
      ];
    }
  }
}

function exact<T extends Scalar>(value: T, key: string): T {
  if (typeof value === "string" && byteLength(value) > EXACT_TEXT_BYTES) {
    refuse(
      `a value for "${key}" is over ${EXACT_TEXT_BYTES} bytes, so longer ones that are cut to the index's 64 could match it`,
    );
  }
  return storable(value);
}

function withinLimits(filter: VectorizeFilter): VectorizeFilter {
  const keys = Object.keys(filter);
  const invalid = keys.find((key) => !KEY.test(key));
  if (invalid !== undefined) refuse(`"${invalid}" is not a valid metadata key`);
  if (keys.length > METADATA_INDEXES) {
    refuse(`it tests ${keys.length} keys, and there can be ${METADATA_INDEXES} metadata indexes`);
  }
  if (byteLength(JSON.stringify(filter)) >= FILTER_BYTES) {
    refuse(`the filter must be under ${FILTER_BYTES} bytes`);
  }
  return filter;
}

function refuse(reason: string): never {
  throw new CountersignError(
    "capability_unavailable",
    `Vectorize cannot apply this scope exactly: ${reason}`,
  );
}
