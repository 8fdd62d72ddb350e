import type { Report } from "../../core/bundle/document/problem.ts";
import { hasAuthorize, obliges } from "../../core/bundle/validate/gates.ts";
import {
  type Outline,
  type RulePart,
  resultFor,
  type Site,
  sitesOf,
  type ToolPart,
  type ToolTarget,
  targetsOf,
  wrote,
} from "../../core/bundle/validate/outline.ts";
import {
  typeAt,
  type Variables,
  type VariableTypes,
} from "../../core/bundle/validate/types/index.ts";
import type { Expr, PossibleResults } from "../../core/cel/index.ts";
import { hasRuns } from "../../core/policy/agent.ts";
import { constraintsOf } from "../conditions/search.ts";
import { Solver } from "../conditions/solver.ts";

type Possible = Pick<PossibleResults, "canBeTrue" | "canBeFalse">;

/** The work allowed for each test in a condition. Past it, the condition counts as going either way. */
const WORK_PER_TEST = 600;
const ALWAYS: Possible = { canBeTrue: true, canBeFalse: false };
const EITHER: Possible = { canBeTrue: true, canBeFalse: true };

/** The tools that some kind of rule may apply to. */
class ToolSet {
  readonly #tools = new Set<ToolPart>();
  /** From rules that were not followed to each tool. `undefined` stands for every name. */
  readonly #names = new Set<string | undefined>();

  add({ spec }: RulePart, reached: readonly ToolTarget[] | undefined): void {
    if (reached) for (const { tool } of reached) this.#tools.add(tool);
    else for (const name of spec.ids ?? [undefined]) this.#names.add(name);
  }

  has({ tool, name }: ToolTarget): boolean {
    return this.#tools.has(tool) || this.#names.has(name) || this.#names.has(undefined);
  }
}

/** Finds the rules and gates that decide nothing, and the tools that are left shut or wide open. */
export function checkEffects(outline: Outline, types: VariableTypes, report: Report): void {
  const [granted, gated] = [new ToolSet(), new ToolSet()];
  const deniedBy = new Map<ToolPart, RulePart>();

  for (const site of sitesOf(outline)) {
    const { kind, rule, condition, targets, resourceType } = site;
    if (kind !== "gate" && !rule) continue;
    const isUnread = !condition && rule && wrote(rule.spec, "when");
    const forAnyTool = condition
      ? possibleResults(condition.expr, types.forResourceType(resourceType))
      : isUnread
        ? EITHER
        : ALWAYS;
    const results = targets?.map((target) => ({
      target,
      ...(condition?.readsTool
        ? possibleResults(condition.expr, types.forTool(target.tool), target)
        : forAnyTool),
    }));
    if (!rule) {
      checkGate(site, results?.[0] ?? forAnyTool, report);
      continue;
    }

    const reached = results?.filter((it) => it.canBeTrue).map((it) => it.target);
    checkRule(site, rule, forAnyTool, reached, report);
    if (resourceType !== "tool" || !forAnyTool.canBeTrue) continue;
    if (kind === "permission") granted.add(rule, reached);
    if (obliges(rule, "requires-approval")) gated.add(rule, reached);
    for (const { target, canBeTrue, canBeFalse } of rule.spec.deny ? (results ?? []) : []) {
      if (canBeTrue && !canBeFalse) deniedBy.set(target.tool, rule);
    }
  }

  for (const target of outline.isTenant ? [] : targetsOf(outline)) {
    const { name, agent, tool } = target;
    const denial = deniedBy.get(tool);
    if (agent.spec.mode !== "observe" && (denial || !granted.has(target))) {
      const cause = denial
        ? `the restriction "${denial.spec.id}" denies every call`
        : "give a role a permission to execute it, or remove it";
      report.warning(
        "unreachable_tool",
        [...tool.path, "name"],
        `no role can run "${name}": ${cause}`,
      );
    }
    if (
      tool.spec.effect === "destructive" &&
      !denial &&
      !hasAuthorize(tool) &&
      !gated.has(target)
    ) {
      const gate = agent.spec.approvals
        ? "a restriction that requires approval"
        : "authorize: true";
      const advice =
        tool.spec.runsAt || !hasRuns(agent.spec)
          ? "it can have no gate here, so grant it sparingly"
          : `add ${gate}`;
      const message = `"${name}" is destructive, and nobody is asked before it runs; ${advice}`;
      report.warning("ungated_destructive", [...tool.path, "effect"], message);
    }
  }
}

function possibleResults(condition: Expr, variables: Variables, target?: ToolTarget): Possible {
  const solver = new Solver({
    typeOf: (path) => typeAt(path, variables),
    resultOf: target && ((test) => resultFor(target, test)),
  });
  const canBe = (result: boolean): boolean => {
    const goal = solver.goalOf(condition, result);
    const meter = { left: WORK_PER_TEST * (constraintsOf(goal).length + 1) };
    return solver.isSatisfiable(goal, meter) ?? true;
  };
  return { canBeTrue: canBe(true), canBeFalse: canBe(false) };
}

function checkGate({ path }: Site, { canBeTrue, canBeFalse }: Possible, report: Report): void {
  // A problem that is already reported there is likely to be the cause.
  if (report.mentions(path)) return;
  if (!canBeTrue) {
    const message = "this gate never asks: it is true for no input that the tool accepts";
    report.warning("gate_never_asks", path, message);
  } else if (!canBeFalse) {
    const message = "this gate always asks; if that is meant, write authorize: true";
    report.warning("gate_always_asks", path, message);
  }
}

function checkRule(
  { path, condition, targets }: Site,
  rule: RulePart,
  forAnyTool: Possible,
  reached: readonly ToolTarget[] | undefined,
  report: Report,
): void {
  if (report.mentions(rule.path)) return;
  const never = `this ${rule.kind} can never match`;
  if (!forAnyTool.canBeTrue) {
    report.warning("rule_never_matches", path, `${never}: its condition is never true`);
  } else if (targets?.length === 0 && rule.policy !== undefined) {
    const message = `${never}: no agent with authorizationPolicyId "${rule.policy}" has such a tool`;
    report.warning("rule_never_matches", rule.path, message);
  } else if (targets?.length && reached?.length === 0) {
    const message = `${never}: its condition is true for no call of the tools that it covers`;
    report.warning("rule_never_matches", path, message);
  } else if (condition && !forAnyTool.canBeFalse && obliges(rule, "requires-approval")) {
    const message = "this restriction always asks; if that is meant, leave out when";
    report.warning("gate_always_asks", path, message);
  }
}
