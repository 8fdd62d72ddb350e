/**
 * A submission of a call that was made before. It gets a record of its own, in its own run, which
 * points to the call that holds the approval request. If it claims that call, the release and the
 * result are stored on its own record, like those of any other call of the run.
 */

import {
  type Call,
  type CallRef,
  isOpen,
  type JoinedCall,
  type OpenCall,
  refOf,
  type Transition,
} from "../approvals/call.ts";
import { type CallDecision, isPaused, isPostponed, overrule } from "../approvals/decision.ts";
import { defer, deferredReply, scheduleResume } from "../approvals/deferral.ts";
import { ALREADY_RELEASED, RUN_ENDED, STALE_FACTS, timedOut } from "../approvals/denials.ts";
import type { CallEvaluation } from "../approvals/evaluator.ts";
import { begin, refreshFacts } from "../approvals/lifecycle.ts";
import { audit, deniedResult } from "../approvals/outcomes.ts";
import { isSameJson } from "../protocol/json.ts";
import { type Poll, predatesApproval, type Submission } from "./attempts.ts";
import { contextOf, decideInRun, type Interruption, isInterruption } from "./call-context.ts";
import { callsToClaim } from "./call-index.ts";
import { wasCancelled } from "./proxied.ts";
import { applyEvent, applyTransition, record } from "./record.ts";
import type { Run } from "./run.ts";
import { leavesJoinedAt } from "./runs.ts";
import type { Transaction } from "./store.ts";
import { announceSubmitted } from "./streamed.ts";

export function join(
  tx: Transaction,
  run: Run,
  ref: CallRef,
  target: Call,
  submission: Submission,
): Call {
  const { tool, inputDigest, contentDigest, proxy } = submission;
  const { callId, authorizationId = "", policyVersion, auditInput, summary } = target;
  const waitMs = Math.min(run.settings.deferral?.afterMs ?? 0, proxy?.timeoutMs ?? Infinity);
  const call: JoinedCall = {
    ...ref,
    ...announceSubmitted(tx, run, ref, submission, callId),
    ...{ tool, inputDigest, contentDigest, authorizationId, policyVersion, auditInput, summary },
    proxyKey: proxy?.key,
    approvals: [],
    state: { is: "joined", target: refOf(target), deferAt: tx.now + waitMs },
  };
  const { toolCallId } = call;
  const resumed = run.resumes && true;
  const body = { type: "joined", tool, toolCallId, authorizationId, resumed } as const;
  return record(tx, run, undefined, { call, effects: [{ type: "frame", body }] });
}

/** Claims the call if it is approved. Otherwise the caller waits until its own `deferAt`. */
export function pollJoined(
  tx: Transaction,
  run: Run,
  call: JoinedCall,
  poll: Poll,
  evaluation: CallEvaluation | undefined,
): Transition | Interruption {
  const target = tx.store.findCall(call.state.target);
  if (!target || !isOpen(target)) return takeOutcome(tx, call, target);
  const unchanged: Transition = { call, effects: [] };
  if (!target.state.request.announced) return unchanged;
  const isCancelled = call.proxyKey !== undefined && wasCancelled(tx, run.id, call.proxyKey);
  if (call.deferred || isCancelled) return leave(call, target);

  const current = withCurrentFacts(target, poll);
  const isApproved = target.state.is === "approved";
  if (isApproved && (predatesApproval(poll, target) || lacksFacts(target, poll))) return unchanged;
  // Two callers with different facts must not replace each other's request on every poll.
  const mayReplace = call.authorizationId === target.authorizationId;
  const hasOtherFacts = current?.inputDigest !== target.inputDigest;
  if (current && (isApproved || (hasOtherFacts && mayReplace))) {
    const decision = decideClaim(tx, run, current, poll, evaluation);
    if (isInterruption(decision)) return decision;
    if (!isPostponed(decision)) return claim(tx, run, call, { target, current, decision }, poll);
    retryResumed(tx, run, target);
    // A guard waits for the pause to be lifted. The client of a proxied call cannot.
    if (isApproved && isPaused(decision) && call.proxyKey === undefined) return unchanged;
  }
  return tx.now < leavesJoinedAt(tx, call) ? unchanged : leave(call, target);
}

/** A woken backend has done its part, so a run whose claim is postponed does not count as ignored. */
function retryResumed(tx: Transaction, run: Run, target: OpenCall): void {
  const wasWokenFor = callsToClaim(tx, run).some(({ callId }) => callId === target.callId);
  if (run.kind !== "relayed" || !wasWokenFor) return;
  applyTransition(tx, target, { call: scheduleResume(target, false, tx.now), effects: [] });
}

/** Whether the caller must look up the facts of the edited input before it can claim the call. */
export function lacksFacts(target: OpenCall, submission: Submission): boolean {
  const canLookUp = target.state.is === "approved" && submission.refreshesFacts === true;
  return canLookUp && !withCurrentFacts(target, submission);
}

/** Undefined if the submission has the input from before an edit, and so another input's facts. */
function withCurrentFacts(target: OpenCall, submission: Submission): OpenCall | undefined {
  const { input, facts, inputDigest, edited, editedDigest, refreshesFacts } = submission;
  const { request } = target.state;
  if (isSameJson(input, request.input)) return refreshFacts(target, facts, inputDigest);
  if (edited && editedDigest && isSameJson(edited.input, request.input)) {
    return refreshFacts(target, edited.facts, editedDigest);
  }
  return !refreshesFacts && isSameJson(facts, request.facts) ? target : undefined;
}

function decideClaim(
  tx: Transaction,
  run: Run,
  { approvals, editedBy, inputDigest, state }: OpenCall,
  poll: Poll,
  evaluation: CallEvaluation | undefined,
): CallDecision | Interruption {
  const { input, facts, repeats, staleFacts, recalled: shown = [] } = state.request;
  const stage = {
    approvals,
    editedBy,
    shown,
    fresh: true,
    charging: true,
    mustAsk: repeats !== undefined,
  };
  const context = contextOf(tx, run, { ...poll, input, facts, inputDigest }, stage);
  const decision = decideInRun(tx, run, poll, context, evaluation);
  return decision.is === "asks" && staleFacts ? overrule(decision, STALE_FACTS) : decision;
}

interface DecidedClaim {
  target: OpenCall;
  /** The target, with the caller's facts. */
  current: OpenCall;
  decision: CallDecision;
}

function claim(
  tx: Transaction,
  run: Run,
  call: JoinedCall,
  { target, current, decision }: DecidedClaim,
  { honours, refreshesFacts }: Poll,
): Transition {
  const { request } = current.state;
  if (decision.is === "permitted") {
    applyEvent(tx, target, { type: "claimed", by: refOf(call) });
    const { authorizationId, approvals, edit, editedBy, inputDigest } = current;
    const { contentDigest = inputDigest, editedContentDigest } = current;
    const approved = { authorizationId, approvals, edit, editedBy };
    const digests = { inputDigest, contentDigest, editedContentDigest };
    const repeatsUntil = tx.now + (target.deferral?.claimTimeoutMs ?? 0);
    return begin({ ...call, ...approved, ...digests, repeatsUntil }, decision, request, tx);
  }
  const timeoutMs = run.settings.authorizeTimeoutMs;
  const deadline = { deadline: tx.now + timeoutMs, onDeadline: timedOut(timeoutMs) };
  const base = { ...request, ...deadline, honours, refreshesFacts };
  const decided = applyTransition(tx, target, begin(current, decision, base, tx));
  return isOpen(decided) ? { call, effects: [] } : takeOutcome(tx, call, decided);
}

function leave(call: JoinedCall, target: OpenCall): Transition {
  const next = call.deferred ? { call, effects: [] } : defer(call);
  return { ...next, reply: deferredReply(target) };
}

/** The call was settled without this caller. `target` is absent if it has been pruned since. */
function takeOutcome(tx: Transaction, call: JoinedCall, target: Call | undefined): Transition {
  const wasDenied = target?.state.is === "denied" ? target.state.denial : undefined;
  if (target && wasDenied) applyEvent(tx, target, { type: "polled" });
  const denial = wasDenied ?? (target ? ALREADY_RELEASED : RUN_ENDED);
  return {
    call: { ...call, state: { is: "denied", denial, collected: true } },
    effects: [
      // The call's own denial is in the audit log already.
      ...(denial === ALREADY_RELEASED ? [audit({ kind: "denied", ...denial })] : []),
      ...deniedResult(call, denial),
    ],
    reply: { status: "denied", ...denial },
  };
}
