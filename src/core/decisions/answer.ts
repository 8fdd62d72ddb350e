/** `can`, `scope` and AuthZEN, for the routes and for `createPolicy` alike. */
import { newCallId } from "../approvals/call.ts";
import {
  auditFieldsOf,
  type CallDecision,
  checkObligations,
  decisionNotes,
  denyDecision,
  observedFlag,
  permitDecision,
} from "../approvals/decision.ts";
import { evaluateCall } from "../approvals/evaluate.ts";
import { type AuditNote, auditEvent } from "../audit/event.ts";
import { findTool, type Tool } from "../policy/agent.ts";
import { decide } from "../policy/decide.ts";
import { describeCall } from "../policy/input.ts";
import type { Decision, ResourceRef } from "../policy/port.ts";
import { scopeOf } from "../policy/scope.ts";
import { isToolVisible } from "../policy/tools.ts";
import type {
  CanRequest,
  Evaluation,
  EvaluationResult,
  ScopeRequest,
} from "../protocol/decision-requests.ts";
import type { PermissionScope } from "../protocol/scope.ts";
import { checkToolInput, digestOf } from "../protocol/tool-input.ts";
import {
  type Audited,
  type DecisionCaller,
  findAgentMismatch,
  requireAgent,
  subjectOf,
} from "./caller.ts";
import { checkResource, namesOfTool } from "./resource.ts";

/** Any other action might change something, so allowing it is audited. */
const READING_ACTIONS = new Set(["read", "open"]);

/** The caller is handed every obligation, and must carry it out. */
const HONOURS = ["redact"];

interface DecidedRequest {
  decision: CallDecision;
  agent: string | undefined;
  tool?: Tool;
}

/** Throws for a request that cannot be decided at all. Anything else gets a decision. */
export async function answerCan(
  caller: DecisionCaller,
  request: CanRequest,
): Promise<Audited<Decision>> {
  const { action, resource, input, toolCallId } = request;
  if (input !== undefined) checkToolInput(input);
  const acting = actingAgent(caller, request.agent);
  const { decision, agent, tool } =
    resource.type === "tool"
      ? decideOnTool(caller, request, acting)
      : decideOnResource(caller, action, checkResource(caller.policy, resource), acting);

  const answer = toPublicDecision(decision);
  const notes = decisionNotes(decision);
  if (notes.length === 0) return { answer, events: [] };
  const observed = observedFlag(decision);
  const call = tool &&
    input !== undefined && {
      callId: newCallId(caller),
      inputDigest: await digestOf({ tool: tool.listing.name, input }),
      ...auditFieldsOf(describeCall(tool, input)),
    };
  const subject = { ...subjectOf(caller, action, resource), agent, toolCallId, observed, ...call };
  return { answer, events: notes.map((note) => auditEvent(caller, subject, note)) };
}

export function answerScope(
  caller: DecisionCaller,
  request: ScopeRequest,
): Audited<PermissionScope> {
  const { policy, context, now } = caller;
  const { resourceType, action } = request;
  const agent = actingAgent(caller, request.agent);
  const answer = scopeOf(policy, context, { resourceType, action, now, agent });
  const subject = { ...subjectOf(caller, action, { type: resourceType }), agent };
  const events = scopeNotes(answer, action).map((note) => auditEvent(caller, subject, note));
  return { answer, events };
}

/** One AuthZEN evaluation. The subject and the tenant are the caller's, whatever `properties` say. */
export async function answerEvaluation(
  subject: DecisionCaller,
  { action, resource: { type, id, properties } }: Evaluation,
): Promise<Audited<EvaluationResult>> {
  const resource = { type, id, tenantId: subject.context.tenantId, attributes: properties ?? {} };
  const { answer, events } = await answerCan(subject, { action: action.name, resource });
  const { obligations, policyVersion } = answer;
  if (!answer.allow) {
    const { code, reason, ruleId } = answer;
    const context = { code, reason, ruleId, policyVersion };
    return { answer: { decision: false, context }, events };
  }
  if (obligations.length === 0) return { answer: { decision: true }, events };
  // An AuthZEN client may ignore `context`, so it is never trusted to meet an obligation.
  return {
    answer: { decision: false, context: { obligations, policyVersion } },
    events: events.filter(({ kind }) => kind !== "allowed_write"),
  };
}

function actingAgent({ policy, run }: DecisionCaller, named?: string): string | undefined {
  const name = run?.agent ?? named;
  return name === undefined ? undefined : requireAgent(policy, name).name;
}

/** A declared tool is decided by the pipeline, as it would be in a run of its own agent. */
function decideOnTool(
  caller: DecisionCaller,
  request: CanRequest,
  acting?: string,
): DecidedRequest {
  const { policy, context, now, budget } = caller;
  const { action, input, toolCallId } = request;
  const { name, agent } = namesOfTool(request.resource, acting);
  const resource = { ...request.resource, attributes: { agent } };
  const byRules = (): DecidedRequest =>
    decideOnResource(caller, action, resource, acting, { input, toolCallId });
  const owner = policy.bundle.agents.get(agent);
  if (!owner || resource.tenantId !== context.tenantId) return byRules();

  const reason = findAgentMismatch(caller, agent);
  if (reason) {
    const decision = denyDecision({ code: "no_permission", reason }, policy.version);
    return { decision, agent: acting };
  }
  const tool = findTool(owner, name);
  // Only somebody who may see a tool learns about its schema, or can have an input checked.
  const hasSchema = input !== undefined && tool?.listing.inputSchema && owner.mode === "enforce";
  const isHidden = hasSchema && !isToolVisible(policy, context, owner, tool);
  if (!tool || action !== "execute" || isHidden) return { ...byRules(), agent, tool };

  const call = { agent, tool: name, toolCallId, input, honours: HONOURS, discovered: true };
  const unasked = { ...call, grants: [], approvals: [] };
  return { decision: evaluateCall(caller, unasked, { now, budget }), agent, tool };
}

function decideOnResource(
  { policy, context, now, budget }: DecisionCaller,
  action: string,
  resource: ResourceRef,
  agent: string | undefined,
  call?: Pick<CanRequest, "input" | "toolCallId">,
): DecidedRequest {
  const decided = decide(policy, context, {
    action,
    resource,
    now,
    budget,
    ...(call ?? { agent }),
  });
  const { policyVersion, ruleId } = decided;
  if (!decided.allow) {
    const { code, reason } = decided;
    return { decision: denyDecision({ code, reason }, policyVersion, ruleId), agent };
  }
  const permit = permitDecision(effectOf(action), decided);
  const decision = checkObligations(permit, {
    tool: resource.type,
    honours: HONOURS,
    approvals: [],
  });
  return {
    decision: decision.is === "asks" ? { ...decision, askedBy: decided.askedBy } : decision,
    agent,
  };
}

function toPublicDecision(decision: CallDecision): Decision {
  const { policyVersion, ruleId } = decision;
  if (decision.is !== "refused") {
    // In observe mode no rule allows the call: the agent's `mode` does.
    const { obligations } = decision;
    return { allow: true, ruleId: ruleId ?? "mode:observe", obligations, policyVersion };
  }
  const denial = decision.denial as Pick<Extract<Decision, { allow: false }>, "code" | "reason">;
  return { allow: false, ...denial, ...(ruleId && { ruleId }), obligations: [], policyVersion };
}

function scopeNotes({ filter, redactions }: PermissionScope, action: string): AuditNote[] {
  if (filter.op === "never") {
    return [{ kind: "denied", code: "empty_scope", reason: `this principal may ${action} no row` }];
  }
  const obligations = redactions.map(({ fields }) => ({ kind: "redact" as const, fields }));
  return decisionNotes(permitDecision(effectOf(action), { obligations, policyVersion: 0 }));
}

function effectOf(action: string): "read" | "write" {
  return READING_ACTIONS.has(action) ? "read" : "write";
}
