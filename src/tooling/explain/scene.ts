import { type History, NO_HISTORY } from "../../core/approvals/evaluate.ts";
import { checkResource } from "../../core/decisions/resource.ts";
import type { Agent, Tool } from "../../core/policy/agent.ts";
import { type Policy, rolesOf } from "../../core/policy/compile.ts";
import type { PolicyContext } from "../../core/policy/context.ts";
import type { DecisionRequest } from "../../core/policy/decide.ts";
import type { ExecutionContext } from "../../core/policy/port.ts";
import { toolResource } from "../../core/policy/tools.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Json } from "../../core/protocol/json.ts";
import { checkToolInput } from "../../core/protocol/tool-input.ts";
import type { Situation, ToolCall } from "./situation.ts";

/** A situation under one policy, with whatever it left out filled in as the gateway would. */
export interface Scene extends PolicyContext {
  request: DecisionRequest & { history?: History };
  /** The tool and its agent, if the call is of one that the bundle declares. */
  call?: { agent: Agent; tool: Tool; input: Json };
}

/** `nowMs` is the time for a situation that names none. Throws for one that cannot be decided. */
export function sceneOf(policy: Policy, situation: Situation, nowMs: number): Scene {
  const { principal, call } = situation;
  const now = situation.now === undefined ? nowMs : Date.parse(situation.now);
  const context: ExecutionContext = {
    principalId: principal.id,
    tenantId: principal.tenantId ?? "default",
    roleIds: rolesOf(policy.bundle, principal.roles ?? []),
    attributes: principal.attributes,
    claims: principal.claims,
  };
  if ("tool" in call) return toolScene({ policy, context }, situation, call, now);

  const tenantId = call.resource.tenantId ?? context.tenantId;
  const resource = checkResource(policy, { ...call.resource, tenantId });
  return { policy, context, request: { action: call.action, resource, now, agent: call.agent } };
}

function toolScene(
  { policy, context }: PolicyContext,
  { facts = {}, totals, history = NO_HISTORY }: Situation,
  { agent: named, tool: toolName, input, toolCallId = "call_1" }: ToolCall,
  now: number,
): Scene {
  checkToolInput(input);
  checkToolInput(facts, "facts");
  const { bundle } = policy;
  const agentName = named ?? bundle.defaultAgent;
  if (agentName === undefined) {
    throw new CountersignError("invalid_input", "the bundle has no default agent, so name one");
  }
  const agent = bundle.agents.get(agentName);
  const tool = agent?.tools.get(toolName);
  const sums = { ...Object.fromEntries(bundle.totals.map(({ name }) => [name, 0])), ...totals };
  const request = {
    action: "execute",
    resource: toolResource(context, agentName, toolName),
    ...{ now, input, toolCallId, facts, totals: () => sums },
    // A router has no conversation.
    history: agent?.type === "mcp-router" ? undefined : history,
  };
  return { policy, context, request, call: agent && tool && { agent, tool, input } };
}
