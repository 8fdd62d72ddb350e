import { walk } from "../../cel/ast.ts";
import { createRequestBudget, type RequestBudget, withinBudget } from "../../cel/budget.ts";
import { ConditionError, parseCondition } from "../../cel/index.ts";
import { spendOnCompiling } from "../../cel/regex.ts";
import { PRINCIPALS_VARIABLES, variablesFor } from "../../policy/lazy-condition.ts";
import { ADMINISTRATION_TYPES, type Bundle, type RestrictionSpec } from "../../policy/spec.ts";
import type { Report } from "../document/problem.ts";
import type { PartlyValid } from "../document/shape.ts";
import { checkConditions } from "./conditions.ts";
import {
  checkApprovals,
  guardNeededFor,
  missingGateSettings,
  obliges,
  ToolRules,
  withDelegates,
} from "./gates.ts";
import {
  type AgentPart,
  approversOf,
  type Outline,
  outlineOf,
  partsOf,
  type RulePart,
} from "./outline.ts";
import { checkDuplicates, checkReferences, checkRestrictions } from "./structure.ts";

/** A tool on which a rule would ask for something that the bundle gives no way to do. */
export interface ToolMisfit {
  agent: string;
  tool: string;
  code: "half_wired_gate" | "unguarded_tool";
  message: string;
}

/** A checked bundle's outline, with a tenant's rules in place of its own. */
export function tenantOutline(
  bundle: Bundle,
  restrictions: PartlyValid<RestrictionSpec[]> | undefined,
): Outline {
  const rules = partsOf(restrictions, ["restrictions"]).map(
    (part): RulePart => ({ ...part, kind: "restriction" }),
  );
  return { ...outlineOf(bundle), rules, isTenant: true };
}

/** Every problem is reported at the tenant's own rule, since that is all the tenant can change. */
export function checkTenantRules(outline: Outline, report: Report): void {
  checkReferences(outline, report);
  checkDuplicates(outline, report);
  checkRestrictions(outline, report);
  checkApprovals(outline, report);
  checkRuleConditions(outline, report);
  checkPatternCost(outline, report);
  const budget = createRequestBudget();
  for (const rule of outline.rules) {
    const { resourceType = "" } = rule.spec;
    if (ADMINISTRATION_TYPES.includes(resourceType)) {
      const message = `a tenant's restriction cannot name "${resourceType}", or it could lock out those who can undo it`;
      report.error("reserved_type", [...rule.path, "resourceType"], message);
    }
    const [misfit] = toolMisfitsOf(outline, rule, budget);
    if (misfit) report.error(misfit.code, rule.path, `${misfit.message}; narrow it with ids`);
  }
}

export function checkRuleConditions(outline: Outline, report: Report): void {
  checkConditions({ ...outline, agents: [], tools: [] }, report);
}

/** A rule's condition, and the expressions that name its approvers. */
export function expressionsOf(
  spec: RulePart["spec"],
): { source: string; variables: readonly string[] }[] {
  const naming = approversOf({ spec, path: [] }).map((it) => ({
    source: it.spec.principals,
    variables: PRINCIPALS_VARIABLES,
  }));
  const all = [
    { source: spec.when, variables: variablesFor(spec.resourceType ?? "tool") },
    ...naming,
  ];
  return all.flatMap(({ source, variables }) =>
    source === undefined ? [] : { source, variables },
  );
}

/** A short pattern can compile to a large program that stays in memory, so all share one budget. */
function checkPatternCost({ rules }: Outline, report: Report): void {
  const patterns: string[] = [];
  for (const { source, variables } of rules.flatMap(({ spec }) => expressionsOf(spec))) {
    if (!source.includes("matches")) continue;
    const parsed = parseCondition(source, variables);
    if (!parsed.ok) continue;
    walk(parsed.expr, (expr) => {
      const last = expr.kind === "call" && expr.name === "matches" ? expr.args.at(-1) : undefined;
      if (last?.kind === "literal" && typeof last.value === "string") patterns.push(last.value);
    });
  }
  if (withinBudget((all) => all.forEach(spendOnCompiling), patterns) instanceof ConditionError) {
    const message = "the policy's patterns are too costly to prepare; use fewer or simpler ones";
    report.error("too_large", ["restrictions"], message, "key");
  }
}

export function* toolMisfitsOf(
  { agents, parse }: Outline,
  rule: RulePart,
  budget: RequestBudget,
): Generator<ToolMisfit> {
  const rules = new ToolRules([rule], parse);
  const halves = obliges(rule, "requires-approval") ? unableToAsk(agents) : undefined;
  for (const agent of agents) {
    const half = halves?.get(agent);
    for (const part of agent.tools) {
      const { name: tool, runsAt } = part.spec;
      const [reach] = runsAt || half ? rules.reaching(agent, part, budget) : [];
      if (!reach || tool === undefined) continue;
      const need = runsAt && guardNeededFor(reach);
      if (need) {
        const message = `"${tool}" runs at the ${runsAt}, where no guard sees its calls, but this restriction ${need}`;
        yield { agent: agent.name, tool, code: "unguarded_tool", message };
      } else if (half && reach.canBeTrue) {
        const message = `this restriction can require approval for "${tool}", but ${half}`;
        yield { agent: agent.name, tool, code: "half_wired_gate", message };
      }
    }
  }
}

/** The agents whose approval requests nobody could see or answer, each with the reason. */
function unableToAsk(agents: readonly AgentPart[]): Map<AgentPart, string> {
  const reasons = new Map<AgentPart, string>();
  for (const agent of agents) {
    const [half] = missingGateSettings(agent);
    if (!half) continue;
    for (const affected of withDelegates(agent, agents)) {
      reasons.set(affected, `the agent "${agent.name}" needs ${half.need}`);
    }
  }
  return reasons;
}
