/** `can` and `scope`, as the routes and `createPolicy` both answer them. */

import type { Tool } from "../policy/agent.ts";
import { auditedInput } from "../policy/audited-input.ts";
import { decide, type Ruling } from "../policy/decide.ts";
import { findInputProblem } from "../policy/input.ts";
import type { Decision } from "../policy/port.ts";
import { scopeOf } from "../policy/scope.ts";
import { isToolVisible } from "../policy/tools.ts";
import type { CanRequest, ScopeRequest } from "../protocol/decision-requests.ts";
import { digestOf } from "../protocol/digest.ts";
import type { PermissionScope } from "../protocol/scope.ts";
import { checkToolInput } from "../protocol/tool-input.ts";
import { type Asker, type Audited, objectionToAgent, requireAgent } from "./asker.ts";
import { draftOf, notesOfRuling, notesOfScope, type Occasion } from "./events.ts";
import { checkResource, namesOfTool } from "./resource.ts";

interface Finding {
  ruling: Ruling;
  agent: string | undefined;
  tool?: Tool;
}

/** Throws for a request that cannot be decided at all. Anything else gets a decision. */
export async function answerCan(asker: Asker, request: CanRequest): Promise<Audited<Decision>> {
  const { action, resource, input, toolCallId } = request;
  if (input !== undefined) checkToolInput(input);
  const acting = actingAgent(asker, request.agent);
  const { ruling, agent, tool } =
    resource.type === "tool" ? ruleOnTool(asker, request, acting) : ruleOn(asker, request, acting);

  const notes = notesOfRuling(ruling, action, tool);
  const call = notes.length > 0 &&
    tool &&
    input !== undefined && {
      inputDigest: await digestOf({ tool: tool.listing.name, input }),
      input: auditedInput(tool, input),
    };
  const occasion = { ...occasionOf(asker, action, resource), agent, toolCallId };
  const events = notes.map((note) => ({ ...draftOf(occasion, note), ...call }));
  return { answer: toDecision(ruling), events };
}

export function answerScope(asker: Asker, request: ScopeRequest): Audited<PermissionScope> {
  const { policy, context, now } = asker;
  const { resourceType, action } = request;
  const agent = actingAgent(asker, request.agent);
  const scope = scopeOf(policy, context, { resourceType, action, now, agent });
  const occasion = { ...occasionOf(asker, action, { type: resourceType }), agent };
  return { answer: scope, events: notesOfScope(scope, action).map((it) => draftOf(occasion, it)) };
}

export function occasionOf(asker: Asker, action: string, resource: Occasion["resource"]): Occasion {
  const { policy, context, now, run } = asker;
  return { who: context, action, resource, policyVersion: policy.version, now, ...run };
}

function actingAgent({ policy, run }: Asker, named: string | undefined): string | undefined {
  const name = run?.agent ?? named;
  return name === undefined ? undefined : requireAgent(policy, name).name;
}

function ruleOn(
  { policy, context, now, budget }: Asker,
  request: CanRequest,
  agent?: string,
): Finding {
  const resource = checkResource(policy, request.resource);
  return {
    ruling: decide(policy, context, { action: request.action, resource, now, agent, budget }),
    agent,
  };
}

/** A tool is judged under its own agent's restrictions, as it is in that agent's runs. */
function ruleOnTool(asker: Asker, request: CanRequest, acting: string | undefined): Finding {
  const { policy, context, now, budget } = asker;
  const { action, input, toolCallId } = request;
  const { name, agent } = namesOfTool(request.resource, acting);
  const resource = { ...request.resource, attributes: { agent } };
  const ruling = decide(policy, context, { action, resource, now, input, toolCallId, budget });
  const owner = policy.bundle.agents.get(agent);
  if (!owner || ruling.code === "cross_tenant") return { ruling, agent: acting };

  const refused = { allow: false, obligations: [], policyVersion: policy.version } as const;
  const objection = objectionToAgent(asker, agent);
  if (objection) {
    return { ruling: { ...refused, code: "no_permission", reason: objection }, agent: acting };
  }
  const tool = owner.tools.get(name);
  // Only somebody who may see a tool is told about its schema, or can have an input checked.
  const problem =
    tool?.listing.inputSchema &&
    input !== undefined &&
    (ruling.allow || isToolVisible(policy, context, owner, tool)) &&
    findInputProblem(tool, input);
  if (problem) {
    return { ruling: { ...refused, code: "invalid_input", reason: problem }, agent, tool };
  }
  return { ruling, agent, tool };
}

function toDecision(ruling: Ruling): Decision {
  if (!ruling.allow) return ruling;
  const { askedBy: _, ...decision } = ruling;
  return decision;
}
