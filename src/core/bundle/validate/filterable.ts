import { type FieldTypes, planFilter } from "../../cel/filter/index.ts";
import type { ConditionProblem, Expr } from "../../cel/index.ts";
import { fieldTypesOf } from "../../policy/resource-type.ts";
import { BUILT_IN_ACTIONS } from "../../policy/spec.ts";
import type { AttributeType } from "../../protocol/scope.ts";
import type { BundleDraft } from "./outline.ts";

/** The fields of each declared type, but for types whose declaration has already been reported. */
export function filterableTypesOf(bundle: BundleDraft): ReadonlyMap<string, FieldTypes> {
  const types = new Map<string, FieldTypes>();
  for (const [name, spec] of Object.entries(bundle.resourceTypes ?? {})) {
    if (!spec || BUILT_IN_ACTIONS.has(name)) continue;
    const attributes = Object.hasOwn(spec, "attributes") ? spec.attributes : {};
    if (isWhole(attributes)) types.set(name, fieldTypesOf(attributes));
  }
  return types;
}

function isWhole(attributes: object | undefined): attributes is Record<string, AttributeType> {
  return attributes !== undefined && !Object.values(attributes).includes(undefined);
}

/** Why one rule's condition cannot become a filter, so that no query is the first to find out. */
export function findFilterProblems(condition: Expr, fields: FieldTypes): ConditionProblem[] {
  const plan = planFilter(condition, fields);
  return plan.ok ? [] : [plan.problem];
}
