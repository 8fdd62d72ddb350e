/** What becomes of a test case. The code that the gateway runs decides it; this only words it. */

import {
  type CallDecision,
  type RequiredApprovals,
  requiredApprovals,
} from "../../core/approvals/decision.ts";
import { nobodyToAsk } from "../../core/approvals/denials.ts";
import { type CallToEvaluate, evaluateCall } from "../../core/approvals/evaluate.ts";
import { hasRuns } from "../../core/policy/agent.ts";
import type { Policy } from "../../core/policy/compile.ts";
import { decide } from "../../core/policy/decide.ts";
import { visibleTools } from "../../core/policy/tools.ts";
import type { Denial, Obligation } from "../../core/protocol/decision.ts";
import { fieldsToRedact } from "../../core/protocol/redact.ts";
import { type PreparedCase, prepareCase, type TestCase } from "./test-case.ts";

export type PolicyOutcome = (
  | { is: "free"; ruleId?: string; redacts: string[] }
  | { is: "asks"; needs: RequiredApprovals; askedBy: readonly string[] }
  | ({ is: "denied"; ruleId?: string } & Denial)
  /** The model is never shown the tool. So it is with a tool or agent that the bundle lacks. */
  | { is: "hidden" }
) & {
  /** The agent is in observe mode: the call runs, and this is what enforcing would do. */
  observed?: true;
};

/** Pure. `nowMs` is the time for a test case that names none. */
export function outcomeOf(policy: Policy, testCase: TestCase, nowMs: number): PolicyOutcome {
  return outcomeIn(prepareCase(policy, testCase, nowMs));
}

export function outcomeIn(prepared: PreparedCase): PolicyOutcome {
  if (prepared.request.resource.type !== "tool") return outcomeOfRequest(prepared);
  if (!prepared.call) return { is: "hidden" };
  const outcome = outcomeOfCall(prepared, prepared.call);
  return prepared.call.agent.mode === "observe" ? { ...outcome, observed: true } : outcome;
}

function outcomeOfRequest({ policy, context, request }: PreparedCase): PolicyOutcome {
  const decision = decide(policy, context, request);
  const { ruleId, obligations } = decision;
  if (!decision.allow)
    return { is: "denied", code: decision.code, reason: decision.reason, ruleId };
  return decision.askedBy.length > 0
    ? { is: "asks", needs: requiredApprovals(obligations), askedBy: decision.askedBy }
    : { is: "free", ruleId, redacts: redactedBy(obligations) };
}

function outcomeOfCall(
  prepared: PreparedCase,
  call: NonNullable<PreparedCase["call"]>,
): PolicyOutcome {
  const { policy, context } = prepared;
  const { agent, tool } = call;
  const { name, runsAt } = tool.listing;
  if (visibleTools(policy, context, agent, [name]).length === 0) return { is: "hidden" };
  // No guard sees such a call, so listing the tool is the whole decision.
  if (runsAt) return { is: "free", redacts: [] };

  const evaluated = evaluateIn(prepared, call);
  const decision = (evaluated.is === "permitted" && evaluated.observed) || evaluated;
  switch (decision.is) {
    case "refused":
      return { is: "denied", ...decision.denial, ruleId: decision.ruleId };
    case "permitted":
      return { is: "free", ruleId: decision.ruleId, redacts: redactedBy(decision.obligations) };
    case "asks": {
      const { needs, askedBy } = decision;
      return hasRuns(agent)
        ? { is: "asks", needs, askedBy }
        : { is: "denied", ...nobodyToAsk(agent.name, name, askedBy), ruleId: askedBy[0] };
    }
  }
}

/** The fields that are removed from the call's output, once it has been released. */
export function redactionsIn(prepared: PreparedCase): string[] {
  const decision = prepared.call && evaluateIn(prepared, prepared.call);
  return decision && decision.is !== "refused" ? redactedBy(decision.obligations) : [];
}

function evaluateIn(prepared: PreparedCase, call: NonNullable<PreparedCase["call"]>): CallDecision {
  const { now, totals } = prepared.request;
  return evaluateCall(prepared, callOf(prepared, call), { now, totals: () => totals?.() });
}

/** A first submission, by a guard that can redact: nobody has answered and nothing is remembered. */
function callOf(
  { request }: PreparedCase,
  call: NonNullable<PreparedCase["call"]>,
): CallToEvaluate {
  const { history, toolCallId = "" } = request;
  const { facts, recalled } = call;
  return {
    ...{ agent: call.agent.name, tool: call.tool.listing.name, input: call.input },
    ...{ toolCallId, facts, recalled, history, honours: ["redact"] },
    ...{ discovered: true, grants: [], approvals: [] },
  };
}

function redactedBy(obligations: readonly Obligation[]): string[] {
  return [...new Set(fieldsToRedact(obligations))].sort();
}
