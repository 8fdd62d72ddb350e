import type { Scope } from "../condition/index.ts";
import type { Agent, Tool } from "./agent.ts";
import type { Policy } from "./compile.ts";
import { permissionsOn } from "./docket.ts";
import type { ExecutionContext, ResourceRef } from "./port.ts";
import { type Principal, resolve } from "./principal.ts";
import type { Permission, Restriction } from "./rules.ts";

const [UNKNOWN, SHOWN, HIDDEN] = [0, 1, -1];

export function toolResource(context: ExecutionContext, agent: string, tool: string): ResourceRef {
  return { type: "tool", tenantId: context.tenantId, id: tool, attributes: { agent } };
}

/**
 * Those of the named tools (default: all) that discovery shows. A tool is hidden only if `decide`
 * denies it whatever the input, the call's id and the time turn out to be.
 */
export function visibleTools(
  policy: Policy,
  context: ExecutionContext,
  agent: Agent,
  names: Iterable<string> = agent.tools.keys(),
): Tool[] {
  const resolved = resolve(policy, context);
  resolved.shown ??= new Map();
  const shown = resolved.shown.get(agent) ?? ruleOutUngranted(policy, resolved.principal, agent);
  resolved.shown.set(agent, shown);

  const visible = new Set<Tool>();
  for (const name of names) {
    const tool = agent.tools.get(name);
    if (!tool) continue;
    if (shown[tool.position] === UNKNOWN) {
      shown[tool.position] = isShown(policy, resolved.principal, agent, tool) ? SHOWN : HIDDEN;
    }
    if (shown[tool.position] === SHOWN) visible.add(tool);
  }
  return [...visible];
}

/** Whether any restriction could remove fields from the tool's output, whatever its condition. */
export function mayBeRedacted(policy: Policy, agent: Agent, name: string): boolean {
  return restrictionsOn(policy, agent, name).some(({ obligations }) =>
    obligations.some(({ obligation }) => obligation.kind === "redact"),
  );
}

/** Whether some call of the tool by this principal could be denied, held, redacted or counted. */
export function needsGuard(
  policy: Policy,
  context: ExecutionContext,
  agent: Agent,
  tool: Tool,
): boolean {
  const { name } = tool.listing;
  const { principal } = resolve(policy, context);
  const scope: Scope = { principal, resource: tool.resource, tool: { name } };
  const alwaysGrants = ({ when }: Permission): boolean => {
    const outcomes = when?.foresee(scope);
    return !outcomes?.canBeFalse && !outcomes?.canFail;
  };
  const mayApply = ({ when }: Restriction): boolean => {
    const outcomes = when?.foresee(scope);
    return !outcomes || outcomes.canBeTrue || outcomes.canFail;
  };
  return (
    !permissionsOn(policy, principal.roles, "tool", "execute", name).some(alwaysGrants) ||
    (tool.gate !== undefined && mayApply(tool.gate)) ||
    restrictionsOn(policy, agent, name).some(mayApply) ||
    policy.bundle.totals.some(({ tools }) => tools.includes(name))
  );
}

/** Most tools are named by no permission of the principal's, and need no closer look. */
function ruleOutUngranted({ bundle }: Policy, { roles }: Principal, agent: Agent): Int8Array {
  const shown = new Int8Array(agent.tools.size).fill(HIDDEN);
  for (const role of roles) {
    for (const { ids } of bundle.permissions.get(role)?.all("tool", "execute") ?? []) {
      if (!ids) return shown.fill(UNKNOWN);
      for (const id of ids) {
        const tool = agent.tools.get(id);
        if (tool) shown[tool.position] = UNKNOWN;
      }
    }
  }
  return shown;
}

function isShown(policy: Policy, principal: Principal, agent: Agent, tool: Tool): boolean {
  const { name } = tool.listing;
  const scope: Scope = { principal, resource: tool.resource, tool: { name } };
  const blocks = (rule: Restriction): boolean => alwaysDenies(rule, scope);
  return (
    permissionsOn(policy, principal.roles, "tool", "execute", name).some(
      ({ when }) => when?.foresee(scope).canBeTrue ?? true,
    ) &&
    !(tool.gate && blocks(tool.gate)) &&
    !restrictionsOn(policy, agent, name).some(blocks)
  );
}

function restrictionsOn(policy: Policy, agent: Agent, name: string): Restriction[] {
  return [policy.bundle.restrictions, policy.tenantRestrictions, agent.restrictions].flatMap(
    (rules) => rules?.on("tool", "execute", name) ?? [],
  );
}

function alwaysDenies({ when, deny }: Restriction, scope: Scope): boolean {
  if (!when) return deny !== undefined;
  const { canBeTrue, canBeFalse } = when.foresee(scope);
  return !canBeFalse && (deny !== undefined || !canBeTrue);
}
