import { type FieldTypes, planFilter } from "../../cel/filter/index.ts";
import type { ConditionProblem, Expr } from "../../cel/index.ts";
import { fieldTypesOf } from "../../policy/compile.ts";
import { ANSWER_PATH_KEYS } from "../../policy/compile-agent.ts";
import {
  PRINCIPALS_VARIABLES,
  REMEMBER_VARIABLES,
  REQUEST_VARIABLES,
  SUM_VARIABLES,
  SUMMARY_VARIABLES,
  variablesFor,
  WHERE_VARIABLES,
} from "../../policy/lazy-condition.ts";
import { BUILT_IN_ACTIONS } from "../../policy/spec.ts";
import type { AttributeType } from "../../protocol/scope.ts";
import type { Path, Report } from "../document/problem.ts";
import { approversOf, type BundleDraft, factsOf, type Outline } from "./outline.ts";

/**
 * Every condition must parse, and read only the variables that exist where it stands. One on a
 * declared resource type must also be able to become a filter.
 */
export function checkConditions(outline: Outline, report: Report): void {
  const { bundle, agents, tools, rules } = outline;
  const types = filterableTypesOf(bundle);
  function check(source: unknown, variables: readonly string[], path: Path, type = ""): void {
    if (typeof source !== "string") return;
    const parsed = outline.parse(source, variables);
    const fields = types.get(type);
    const problems = parsed.ok
      ? fields && findFilterProblems(parsed.expr, fields)
      : parsed.problems;
    const code = parsed.ok ? "unfilterable_condition" : "invalid_condition";
    for (const it of problems ?? []) report.error(code, path, it.message, it.offset);
  }

  for (const { spec, path } of agents) {
    for (const key of ANSWER_PATH_KEYS) check(spec[key], REQUEST_VARIABLES, [...path, key]);
  }
  for (const { spec, path } of tools) {
    check(spec.authorize, variablesFor("tool"), [...path, "authorize"]);
    check(spec.remember, REMEMBER_VARIABLES, [...path, "remember"]);
    check(spec.summary, SUMMARY_VARIABLES, [...path, "summary"]);
  }
  for (const { spec, path } of tools.flatMap(factsOf)) {
    check(spec.where, WHERE_VARIABLES, [...path, "where"]);
  }
  for (const [name, total] of Object.entries(bundle.totals ?? {})) {
    check(total?.sum, SUM_VARIABLES, ["totals", name, "sum"]);
  }
  for (const { spec, path } of rules) {
    check(
      spec.when,
      variablesFor(spec.resourceType ?? "tool"),
      [...path, "when"],
      spec.resourceType,
    );
  }
  for (const { spec, path } of rules.flatMap(approversOf)) {
    check(spec.principals, PRINCIPALS_VARIABLES, [...path, "principals"]);
  }
}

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
function findFilterProblems(condition: Expr, fields: FieldTypes): ConditionProblem[] {
  const plan = planFilter(condition, fields);
  return plan.ok ? [] : [plan.problem];
}
