import {
  type RequestBudget,
  requireWithinRequestBudget,
  withinRequestBudget,
} from "../cel/budget.ts";
import type { PossibleResults } from "../cel/index.ts";
import type { Json } from "../protocol/json.ts";
import { fieldsToRedact } from "../protocol/redact.ts";
import { type Agent, findTool, type Tool } from "./agent.ts";
import { type Policy, type PolicyContext, principalOf } from "./compile.ts";
import { permissionsOn } from "./decide.ts";
import type { LazyCondition } from "./lazy-condition.ts";
import type { ExecutionContext, ResourceRef } from "./port.ts";
import type { Permission, Restriction } from "./rules.ts";

export function toolResource(context: ExecutionContext, agent: string, tool: string): ResourceRef {
  return { type: "tool", tenantId: context.tenantId, id: tool, attributes: { agent } };
}

/**
 * Those of the named tools (default: all) that discovery shows. A tool is hidden only if `decide`
 * denies it whatever the input, the call's id and the time turn out to be. Throws if the
 * conditions for all the tools together take too many steps.
 */
export function visibleTools(
  policy: Policy,
  context: ExecutionContext,
  agent: Agent,
  names: Iterable<string> = agent.tools.keys(),
): Tool[] {
  const tools = [...new Set(names)].flatMap((name) => findTool(agent, name) ?? []);
  return requireWithinRequestBudget(() => tools.filter(visibilityTest(policy, context, agent)));
}

/** The same for one tool. It counts as hidden if its conditions take too many steps. */
export function isToolVisible(
  policy: Policy,
  context: ExecutionContext,
  agent: Agent,
  tool: Tool,
): boolean {
  return withinRequestBudget(() => visibilityTest(policy, context, agent)(tool)) === true;
}

function visibilityTest(
  policy: Policy,
  context: ExecutionContext,
  agent: Agent,
): (tool: Tool) => boolean {
  const principal = principalOf(policy, context);
  const sameForAllTools = new Map<LazyCondition, PossibleResults>();

  return ({ id, listing: { name }, resource, gate }) => {
    function evaluateBeforeCall(when: LazyCondition): PossibleResults {
      const outcomes =
        sameForAllTools.get(when) ??
        when.evaluateBeforeCall({ principal, resource, tool: { name } });
      if (!when.mayReadResource) sameForAllTools.set(when, outcomes);
      return outcomes;
    }
    function alwaysDenies({ when, deny }: Restriction): boolean {
      if (!when) return deny !== undefined;
      const { canBeTrue, canBeFalse } = evaluateBeforeCall(when);
      return !canBeFalse && (deny !== undefined || !canBeTrue);
    }
    const permissions = permissionsOn(policy, principal.roles, "tool", "execute", id);
    return (
      permissions.some(({ when }) => !when || evaluateBeforeCall(when).canBeTrue) &&
      !(gate && alwaysDenies(gate)) &&
      !restrictionsOn(policy, agent, id).some(alwaysDenies)
    );
  };
}

/** Whether any restriction could remove fields from the tool's output, whatever its condition. */
export function mayBeRedacted(policy: Policy, agent: Agent, { id }: Tool): boolean {
  return restrictionsOn(policy, agent, id).some(({ obligations }) =>
    obligations.some(({ obligation }) => obligation.kind === "redact"),
  );
}

/**
 * The fields that the policy may remove from the output of a call that it did not decide. A rule counts
 * unless its condition is false on what is known. All count once `budget` has run out.
 */
export function possibleRedactions(
  { policy, context }: PolicyContext,
  agent: Agent,
  tool: Tool,
  inputOf: (() => Json | undefined) | undefined,
  budget: RequestBudget,
): string[] {
  if (agent.mode === "observe") return [];
  return restrictionsOn(policy, agent, tool.id).flatMap(({ when, obligations }) => {
    const fields = fieldsToRedact(obligations.map(({ obligation }) => obligation));
    if (fields.length === 0 || !when) return fields;
    const scope = {
      principal: principalOf(policy, context),
      resource: tool.resource,
      ...(inputOf && { tool: { name: tool.listing.name }, input: inputOf() }),
    };
    return withinRequestBudget(() => when.test(scope), budget) === false ? [] : fields;
  });
}

/**
 * Whether some call of the tool by this principal could be denied, held, redacted or counted.
 * True once `budget`, which the tools of one request share, has run out.
 */
export function needsGuard(
  policy: Policy,
  context: ExecutionContext,
  agent: Agent,
  tool: Tool,
  budget: RequestBudget,
): boolean {
  const { id, listing } = tool;
  const principal = principalOf(policy, context);
  const scope = { principal, resource: tool.resource, tool: { name: listing.name } };
  const alwaysGrants = ({ when }: Permission): boolean => {
    const outcomes = when?.evaluateBeforeCall(scope);
    return !outcomes?.canBeFalse && !outcomes?.canFail;
  };
  const mayApply = ({ when }: Restriction): boolean => {
    const outcomes = when?.evaluateBeforeCall(scope);
    return !outcomes || outcomes.canBeTrue || outcomes.canFail;
  };
  const isNeeded = (): boolean =>
    !permissionsOn(policy, principal.roles, "tool", "execute", id).some(alwaysGrants) ||
    (tool.gate !== undefined && mayApply(tool.gate)) ||
    restrictionsOn(policy, agent, id).some(mayApply) ||
    policy.bundle.totals.some(({ tools }) => tools.includes(id));
  return withinRequestBudget(isNeeded, budget) !== false;
}

function restrictionsOn(policy: Policy, agent: Agent, id: string): Restriction[] {
  return [policy.bundle.restrictions, policy.tenantRestrictions, agent.restrictions].flatMap(
    (rules) => rules?.on("tool", "execute", id) ?? [],
  );
}
