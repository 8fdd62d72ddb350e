/** Gathers what a conversation knows about a call, and checks that an evaluation still fits it. */
import { type CallDecision, denyDecision, type PermitDecision } from "../approvals/decision.ts";
import { AUDIT_BACKLOG, RUN_ENDED } from "../approvals/denials.ts";
import { mergeHistories } from "../approvals/evaluate.ts";
import type { CallContext, CallEvaluation } from "../approvals/evaluator.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { Poll } from "./attempts.ts";
import { activeGrants } from "./grants.ts";
import { identityOf } from "./presence.ts";
import { reportMisconfiguration } from "./record.ts";
import { hasDiscovered, type Run } from "./run.ts";
import type { Transaction } from "./store.ts";

/** A transaction that lacks a decision writes nothing and returns this. It is then run again. */
export interface NeedsEvaluation {
  is: "needs_evaluation";
  call: CallContext;
}

/** The call would be released, if its poll did not have `heldWith`. */
export interface Held {
  is: "held";
  permit: PermitDecision;
}

/** Why a submission ends with no transition. */
export type Interruption = NeedsEvaluation | Held;

export function isInterruption(found: CallDecision | Interruption): found is Interruption {
  return found.is === "needs_evaluation" || found.is === "held";
}

interface Stage
  extends Pick<CallContext, "approvals" | "editedBy" | "fresh" | "charging" | "shown"> {
  /** The call repeats an earlier one, so no remembered answer frees it. */
  mustAsk?: boolean;
}

export function contextOf(
  tx: Transaction,
  run: Run,
  call: Pick<CallContext, "tool" | "toolCallId" | "input" | "facts" | "inputDigest" | "honours"> &
    Pick<Poll, "heldWith">,
  { mustAsk, ...stage }: Stage,
): CallContext {
  const grants = mustAsk ? [] : activeGrants(tx);
  const { tool, toolCallId, input, facts, inputDigest, honours } = call;
  return {
    ...{ tool, toolCallId, input, facts, inputDigest, honours },
    ...stage,
    identity: identityOf(tx, run),
    conversationId: run.conversationId,
    agent: run.agent,
    knownVersion: run.policyVersion,
    discovered: hasDiscovered(run, tool),
    history: mergeHistories(tx.store.history(), call.heldWith),
    releasedWith: call.heldWith?.tools,
    grants: grants.filter((grant) => grant.agent === run.agent && grant.tool === tool),
  };
}

/** The evaluation's decision, unless the conversation changed while it was being made. */
export function decisionFor(
  tx: Transaction,
  call: CallContext,
  evaluation: CallEvaluation | undefined,
): CallDecision | NeedsEvaluation {
  const isCurrent = evaluation && fingerprintOf(evaluation.call) === fingerprintOf(call);
  if (isCurrent && !evaluation.isOutdated?.()) return evaluation.decision;
  return tx.evaluateFromCache(call) ?? { is: "needs_evaluation", call };
}

/** The policy's decision, unless the run has ended or the audit log is too far behind. */
export function decideInRun(
  tx: Transaction,
  run: Run,
  { heldWith }: Poll,
  current: CallContext,
  evaluation: CallEvaluation | undefined,
): CallDecision | Interruption {
  if (run.ended) return denyDecision(run.denial ?? RUN_ENDED, run.policyVersion);
  const decision = decisionFor(tx, current, evaluation);
  if (decision.is === "refused" && decision.denial.code === "capability_unavailable") {
    const { reason } = decision.denial;
    reportMisconfiguration(tx, run, current.tool, { mistake: "unhonoured", reason });
  }
  const mayWrite =
    decision.is === "asks" || (decision.is === "permitted" && decision.effect !== "read");
  const isBehind = mayWrite && tx.store.auditBacklog() >= LIMITS.outboxEvents;
  if (isBehind) return denyDecision(AUDIT_BACKLOG, decision.policyVersion);
  return heldWith && decision.is === "permitted" ? { is: "held", permit: decision } : decision;
}

function fingerprintOf(call: CallContext): string {
  const { identity, inputDigest, discovered, history, approvals, fresh, charging } = call;
  const grantIds = call.grants.map(({ id }) => id);
  // `rememberUntil` moves with the clock, so it would make every evaluation out of date.
  const stage = [
    approvals.map(({ rememberUntil: _, ...approval }) => approval),
    call.editedBy,
    fresh,
    charging,
    call.shown?.map(({ found, isOutdated }) => [found?.position, isOutdated]),
  ];
  return JSON.stringify([identity, inputDigest, discovered, history, grantIds, stage]);
}
