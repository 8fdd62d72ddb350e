import { walk } from "../cel/ast.ts";
import { createRequestBudget } from "../cel/budget.ts";
import type { RuleIndex } from "../policy/rules.ts";
import type { Bundle, RestrictionSpec } from "../policy/spec.ts";
import { Report } from "./document/problem.ts";
import { compileTenantPolicy, retypedReads, type TenantPolicy } from "./tenant-policy.ts";
import type { Outline } from "./validate/outline.ts";
import {
  checkRuleConditions,
  expressionsOf,
  tenantOutline,
  toolMisfitsOf,
} from "./validate/tenant.ts";

/** About a millisecond of parsing. */
const CHARACTERS_PER_PAUSE = 400;
const STALE =
  "this tenant's restriction no longer fits the bundle, so it denies until it is changed";

/**
 * A stored tenant policy, as it applies under a bundle that may be newer than the one it was
 * checked against. Wherever a rule could no longer do what it says, it denies instead.
 */
export function revalidateTenantPolicy(policy: TenantPolicy, bundle: Bundle): TenantPolicy {
  const outline = tenantOutline(bundle, policy.restrictions);
  return { restrictions: policy.restrictions.flatMap(revalidator(policy, bundle, outline)) };
}

/**
 * Revalidates and compiles a stored policy, and counts the nodes of its conditions, which decide how much
 * memory it takes. Parsing is slow, so it awaits `pause` between rules to let other requests run.
 */
export async function loadTenantRules(
  policy: TenantPolicy,
  bundle: Bundle,
  pause: () => Promise<void>,
): Promise<{ rules: RuleIndex; nodes: number }> {
  const outline = tenantOutline(bundle, policy.restrictions);
  const revalidate = revalidator(policy, bundle, outline);
  const restrictions: RestrictionSpec[] = [];
  let nodes = 0;
  let sincePause = 0;
  for (const [index, spec] of policy.restrictions.entries()) {
    if (sincePause >= CHARACTERS_PER_PAUSE) {
      await pause();
      sincePause = 0;
    }
    restrictions.push(...revalidate(spec, index));
    for (const { source, variables } of expressionsOf(spec)) {
      sincePause += source.length;
      const parsed = outline.parse(source, variables);
      if (parsed.ok) walk(parsed.expr, () => void nodes++);
    }
  }
  return { rules: compileTenantPolicy({ restrictions }, outline.parse), nodes };
}

/** Gives the rules that stand for one of the policy's own. */
function revalidator(
  policy: TenantPolicy,
  bundle: Bundle,
  outline: Outline,
): (spec: RestrictionSpec, index: number) => RestrictionSpec[] {
  const retyped = retypedReads(policy.restrictions, policy.reads ?? [], bundle);
  const budget = createRequestBudget();
  return (spec, index) => {
    const { id, action, resourceType, ids } = spec;
    const rule = { kind: "restriction", spec, path: ["restrictions", index] } as const;

    const report = new Report(() => ({ line: 1, column: 1 }));
    checkRuleConditions({ ...outline, rules: [rule] }, report);
    const problem = report.problems[0]?.message ?? retyped.get(index);
    if (problem) return [{ id, action, resourceType, ids, deny: `${STALE}: ${problem}` }];

    const misfits = Map.groupBy(
      toolMisfitsOf(outline, rule, budget),
      ({ agent, code }) => `${code}:${agent}`,
    );
    const denials = [...misfits.values()].flatMap((group) =>
      group.slice(0, 1).map(({ agent, message }) => ({
        id,
        action,
        resourceType,
        ids: group.map(({ tool }) => tool),
        when: `resource.agent == ${JSON.stringify(agent)}`,
        deny: `${STALE}: ${message}`,
      })),
    );
    return [spec, ...denials];
  };
}
