/** Gathers what a conversation knows about a call, and checks that an evaluation still fits it. */
import type { CallDecision } from "../approvals/decision.ts";
import type { CallContext, CallEvaluation } from "../approvals/evaluator.ts";
import { activeGrants } from "./grants.ts";
import { identityOf } from "./presence.ts";
import type { Run } from "./run.ts";
import type { Transaction } from "./store.ts";

/** A transaction that lacks a decision writes nothing and returns this. It is then run again. */
export interface NeedsEvaluation {
  is: "needs_evaluation";
  call: CallContext;
}

export function contextOf(
  tx: Transaction,
  run: Run,
  call: Pick<CallContext, "tool" | "toolCallId" | "input" | "facts" | "inputDigest" | "honours">,
  stage: Pick<CallContext, "approvals" | "fresh" | "charging">,
): CallContext {
  const { tool, toolCallId, input, facts, inputDigest, honours } = call;
  return {
    ...{ tool, toolCallId, input, facts, inputDigest, honours },
    ...stage,
    identity: identityOf(tx, run),
    conversationId: run.conversationId,
    agent: run.agent,
    knownVersion: run.policyVersion,
    discovered: run.catalog?.includes(tool) ?? false,
    history: tx.store.history(),
    grants: activeGrants(tx).filter((grant) => grant.agent === run.agent && grant.tool === tool),
  };
}

/** The evaluation's decision, unless the conversation changed while it was being made. */
export function decisionFor(
  tx: Transaction,
  call: CallContext,
  evaluation: CallEvaluation | undefined,
): CallDecision | NeedsEvaluation {
  const isCurrent = evaluation && fingerprintOf(evaluation.call) === fingerprintOf(call);
  if (isCurrent) return evaluation.decision;
  return tx.evaluateFromCache(call) ?? { is: "needs_evaluation", call };
}

function fingerprintOf(call: CallContext): string {
  const { identity, inputDigest, discovered, history, approvals, fresh, charging } = call;
  const grantIds = call.grants.map(({ id }) => id);
  // `rememberUntil` moves with the clock, so it would make every evaluation out of date.
  const stage = [approvals.map(({ rememberUntil: _, ...approval }) => approval), fresh, charging];
  return JSON.stringify([identity, inputDigest, discovered, history, grantIds, stage]);
}
