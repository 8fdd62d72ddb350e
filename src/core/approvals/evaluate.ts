import { ConditionError } from "../cel/index.ts";
import type { Tool } from "../policy/agent.ts";
import { auditedInput } from "../policy/audited-input.ts";
import type { Authority } from "../policy/context.ts";
import { decide } from "../policy/decide.ts";
import { findInputProblem } from "../policy/input.ts";
import { toolResource } from "../policy/tools.ts";
import { type Charge, chargesOf } from "../policy/totals.ts";
import type { JsonObject } from "../protocol/json.ts";
import type { Case } from "../runs/case.ts";
import { type Permit, refusal, type Verdict } from "./decision.ts";
import { conditionError, notDiscovered, notHonoured } from "./denials.ts";
import { awaitsRequester, isMet, needsOf } from "./quorum.ts";

export interface Circumstances {
  now: number;
  /** Called only if a condition may read them. */
  totals(): JsonObject | undefined;
}

export function judge(authority: Authority, call: Case, circumstances: Circumstances): Verdict {
  const { version, bundle } = authority.policy;
  const agent = bundle.agents.get(call.agent);
  const tool = agent?.tools.get(call.tool);
  if (!tool) return refusal(notDiscovered(call.tool), version);

  const charges = chargesOf(authority, tool, { input: call.input, facts: call.facts ?? {} });
  const enforced = enforce(authority, tool, call, charges, circumstances);
  const auditInput = auditedInput(tool, call.input);
  if (agent?.mode !== "observe") return { ...enforced, auditInput };
  const counted = charges instanceof ConditionError ? [] : charges;
  return { ...permit(tool, counted, version), observed: enforced, auditInput };
}

function enforce(
  { policy, context }: Authority,
  tool: Tool,
  call: Case,
  charges: Charge[] | ConditionError,
  { now, totals }: Circumstances,
): Verdict {
  const { input, facts = {}, history, toolCallId, approvals, honours = [] } = call;
  const { version } = policy;
  if (!call.discovered) return refusal(notDiscovered(call.tool), version);
  const problem = findInputProblem(tool, input);
  if (problem) return refusal({ code: "invalid_input", reason: problem }, version);

  const resource = toolResource(context, call.agent, call.tool);
  const request = { action: "execute", resource, now, input, toolCallId, facts, history, totals };
  const ruling = decide(policy, context, request);
  if (!ruling.allow) {
    return refusal({ code: ruling.code, reason: ruling.reason }, version, ruling.ruleId);
  }
  if (charges instanceof ConditionError) return refusal(conditionError(charges.message), version);

  const obligations = ruling.obligations.filter(({ kind }) => kind !== "requires-approval");
  const unmet = obligations.find(({ kind }) => !honours.includes(kind));
  if (unmet) return refusal(notHonoured(call.tool, unmet.kind), version);

  const asked = needsOf(ruling.obligations);
  // A remembered answer stands in for the requester's own, and for nobody else's.
  const grant = awaitsRequester(asked, approvals)
    ? call.grants.find(({ approved }) => tool.remember?.test({ input, approved }) === true)
    : undefined;
  const needs = grant ? { ...asked, requester: false } : asked;
  if (isMet(needs, approvals)) {
    const { ruleId } = ruling;
    const remembered = grant && { grantId: grant.id, grantedBy: context.principalId };
    return { ...permit(tool, charges, version), ruleId, obligations, ...remembered };
  }
  return {
    is: "asks",
    needs,
    askedBy: ruling.askedBy,
    editable: tool.editable && needs.requester,
    rememberable: tool.remember !== undefined && needs.requester,
    policyVersion: version,
  };
}

function permit({ listing, untrusted }: Tool, charges: Charge[], policyVersion: number): Permit {
  const { effect } = listing;
  return { is: "permitted", effect, untrusted, obligations: [], charges, policyVersion };
}
