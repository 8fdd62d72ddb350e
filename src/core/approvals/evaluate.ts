/** Decides a tool call: in the catalog, fits its schema, permitted, obligations met. */
import type { RequestBudget } from "../cel/budget.ts";
import { ConditionError } from "../cel/index.ts";
import { type RecalledFact, valuesOf } from "../facts/recall.ts";
import { findTool, type Tool } from "../policy/agent.ts";
import { findPause, type Policy, type PolicyContext } from "../policy/compile.ts";
import { decide } from "../policy/decide.ts";
import { describeCall, findInputProblem } from "../policy/input.ts";
import { toolResource } from "../policy/tools.ts";
import { type Charge, chargesOf } from "../policy/totals.ts";
import type { Grant } from "../protocol/approvals.ts";
import type { Obligation } from "../protocol/decision.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import {
  type Approval,
  awaitsRequester,
  type CallDecision,
  checkObligations,
  denyDecision,
  type PermitDecision,
  permitDecision,
  requiredApprovals,
} from "./decision.ts";
import { conditionError, declaredFact, KEY_REVOKED, notDiscovered, paused } from "./denials.ts";

/** What conditions see as `history`. */
export type History = { untrusted: boolean; tools: string[] };

export const NO_HISTORY: History = { untrusted: false, tools: [] };

/** The first history itself, if the second adds nothing. */
export function mergeHistories(history: History, added: History | undefined): History {
  const tools = added?.tools.filter((tool) => !history.tools.includes(tool)) ?? [];
  if (tools.length === 0 && (history.untrusted || !added?.untrusted)) return history;
  const untrusted = history.untrusted || added?.untrusted === true;
  return { untrusted, tools: [...history.tools, ...tools] };
}

/** A condition that reads one of the optional fields cannot be evaluated when it is absent. */
export interface CallToEvaluate {
  agent: string;
  tool: string;
  toolCallId?: string;
  input?: Json;
  /** Those that the backend submitted. */
  facts?: JsonObject;
  /** Those that the tool declares. Without this, each is absent. */
  recalled?: RecalledFact[];
  history?: History;
  /** The kinds of obligation that the enforcement point can carry out. */
  honours?: readonly string[];
  /** Whether the tool is in the caller's catalog. */
  discovered: boolean;
  /** The remembered answers for this tool. */
  grants: Grant[];
  approvals: Approval[];
  /** The approver who edited its input, which the requester must then approve too. */
  editedBy?: string;
}

export interface EvaluateOptions {
  now: number;
  /** Called only if a condition may read them. Without it, the call is charged to no total. */
  totals?: () => JsonObject | undefined;
  budget?: RequestBudget;
}

interface Asked {
  obligations: readonly Obligation[];
  askedBy: readonly string[];
}

export function evaluateCall(
  policyContext: PolicyContext,
  call: CallToEvaluate,
  options: EvaluateOptions,
): CallDecision {
  const { version, bundle } = policyContext.policy;
  const agent = bundle.agents.get(call.agent);
  const tool = agent && findTool(agent, call.tool);
  if (!tool) return denyDecision(notDiscovered(call.tool), version);

  const { input = null, recalled } = call;
  const facts = factsOf(tool, call) ?? {};
  const description = { ...describeCall(tool, input, facts), ...(recalled && { recalled }) };
  // Neither is part of the policy, so they hold in observe mode too.
  const pause = findPause(policyContext, call.agent, tool.id);
  const stop = policyContext.isRevoked ? KEY_REVOKED : pause && paused(pause);
  if (stop) return { ...denyDecision(stop, version), ...description };

  const charges = options.totals ? chargesOf(policyContext, tool, { input, facts }) : [];
  const enforced = enforce(policyContext, tool, call, charges, options);
  if (agent?.mode !== "observe") return { ...enforced, ...description };
  const counted = charges instanceof ConditionError ? [] : charges;
  return { ...permit(tool, counted, policyContext.policy), observed: enforced, ...description };
}

function enforce(
  { policy, context }: PolicyContext,
  tool: Tool,
  call: CallToEvaluate,
  charges: Charge[] | ConditionError,
  options: EvaluateOptions,
): CallDecision {
  const { input, history, toolCallId, approvals } = call;
  const { version } = policy;
  if (!call.discovered) return denyDecision(notDiscovered(call.tool), version);
  const forged = tool.facts.find(({ name }) => Object.hasOwn(call.facts ?? {}, name));
  if (forged) return denyDecision(declaredFact(call.agent, tool.id, forged.name), version);
  const problem = input !== undefined && findInputProblem(tool, input);
  if (problem) return denyDecision({ code: "invalid_input", reason: problem }, version);

  const resource = toolResource(context, call.agent, call.tool);
  const facts = factsOf(tool, call);
  const request = { action: "execute", resource, input, toolCallId, facts, history, ...options };
  const decision = decide(policy, context, request);
  const { ruleId } = decision;
  if (!decision.allow) {
    return denyDecision({ code: decision.code, reason: decision.reason }, version, ruleId);
  }
  if (charges instanceof ConditionError) {
    return denyDecision(conditionError(charges.message), version);
  }

  const asked = call.editedBy === undefined ? decision : askingRequester(decision, call);
  // A remembered answer stands in for the requester's own approval, and for nobody else's.
  const mayBeRemembered =
    call.editedBy === undefined && awaitsRequester(requiredApprovals(asked.obligations), approvals);
  const grant = mayBeRemembered
    ? call.grants.find(({ approved }) => tool.remember?.test({ input, approved }) === true)
    : undefined;
  const obligations = asked.obligations.filter(
    (it) => !grant || it.kind !== "requires-approval" || it.approvers,
  );
  const remembered = grant && { grantId: grant.id, grantedBy: context.principalId };
  const permitted = { ...permit(tool, charges, policy), ruleId, obligations, ...remembered };
  const result = checkObligations(permitted, call);
  if (result.is !== "asks") return result;
  return {
    ...result,
    askedBy: asked.askedBy,
    editable: tool.editable !== false && result.needs.requester,
    editableByApprovers: tool.editable === "anyone" && result.needs.approvers.length > 0,
    rememberable: tool.remember !== undefined && result.needs.requester,
  };
}

function askingRequester(asked: Asked, { agent, tool }: CallToEvaluate): Asked {
  if (requiredApprovals(asked.obligations).requester) return asked;
  return {
    obligations: [{ kind: "requires-approval" }, ...asked.obligations],
    askedBy: [...asked.askedBy, `editable:${agent}/${tool}`],
  };
}

function permit(tool: Tool, charges: Charge[], { bundle, version }: Policy): PermitDecision {
  return {
    ...permitDecision(tool.listing.effect, { obligations: [], policyVersion: version }),
    untrusted: tool.untrusted,
    charges,
    ...(tool.match && { toolId: tool.id }),
    ...(bundle.factSources.has(tool.id) && { isSource: true }),
  };
}

/** What conditions see as `facts`. A declared name never has a submitted value, even in observe mode. */
export function factsOf(
  tool: Tool,
  { facts, recalled }: Pick<CallToEvaluate, "facts" | "recalled">,
): JsonObject | undefined {
  if (tool.facts.length === 0 || !facts) return facts;
  return { ...submittedFacts(tool, facts), ...valuesOf(recalled) };
}

export function submittedFacts({ facts: declared }: Tool, facts: JsonObject): JsonObject {
  const own = Object.entries(facts).filter(([key]) => !declared.some(({ name }) => name === key));
  return Object.fromEntries(own);
}
