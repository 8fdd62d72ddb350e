/** Takes an attempt's request: a new call, a poll, or the repeat of one whose reply was lost. */
import canonicalize from "canonicalize";
import {
  type Attempt,
  type Call,
  callKey,
  type FinalReply,
  isClosed,
  isOpen,
  newCallId,
  type RequestBase,
  refOf,
  type Transition,
} from "../approvals/call.ts";
import {
  type Approval,
  awaitsRequester,
  type CallDecision,
  denyDecision,
  isOutage,
  overrule,
} from "../approvals/decision.ts";
import {
  AUDIT_BACKLOG,
  CONNECTION_CLOSED,
  deniedByPerson,
  RUN_ENDED,
  STALE_FACTS,
  TOO_MANY_PENDING,
  timedOut,
} from "../approvals/denials.ts";
import { type CallContext, type CallEvaluation, withObstacle } from "../approvals/evaluator.ts";
import { advance, begin, refreshFacts } from "../approvals/lifecycle.ts";
import { CountersignError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { CallReply, CallRequest } from "../protocol/runs.ts";
import { contextOf, decisionFor, type NeedsEvaluation } from "./call-context.ts";
import { disconnectedAt } from "./presence.ts";
import { type ProxyOptions, wasCancelled } from "./proxied.ts";
import { record, reportMisconfiguration } from "./record.ts";
import type { Run } from "./run.ts";
import { isSteered, requireRun } from "./runs.ts";
import type { Transaction } from "./store.ts";
import { announceSubmitted } from "./streamed.ts";

export interface Submission extends CallRequest {
  runId: string;
  inputDigest: string;
  /** The digest of `edited`. */
  editedDigest?: string;
  /** Set by the gateway alone, for a call that it runs itself. */
  proxy?: ProxyOptions;
}

export type SubmitProgress =
  | NeedsEvaluation
  /** The call is pending, but nobody is told its id until the inbox has it. */
  | { is: "needs_listing" }
  /** `released`: this transaction released the call, so its charges to the totals stand. */
  | { is: "reply"; reply: CallReply; released: boolean };

export function submit(
  tx: Transaction,
  submission: Submission,
  evaluation?: CallEvaluation,
): SubmitProgress {
  const { store } = tx;
  const run = requireRun(tx, submission.runId);
  const key = callKey(submission.toolCallId, submission.inputDigest);
  const attempt = store.findAttempt(run.id, submission.attempt);
  if (attempt?.call && attempt.call.key !== key) {
    throw new CountersignError(
      "conflict",
      "this attempt was already used for another call; use a new random `attempt` for each execution",
    );
  }
  if (attempt?.reply) {
    const call = attempt.call && store.findCall(attempt.call);
    const reply = finalReply(attempt.reply, submission, call ?? unsubmitted(attempt));
    return { is: "reply", reply, released: false };
  }

  // Denials are audited too, so past twice the limit a new attempt is refused with no event at all.
  if (!attempt && store.auditBacklog() >= 2 * LIMITS.outboxEvents) {
    throw new CountersignError("unavailable", AUDIT_BACKLOG.reason);
  }

  const latest = attempt?.call ? store.findCall(attempt.call) : store.findLatestCall(run.id, key);
  const existing = latest && (attempt || !isClosed(latest)) ? latest : undefined;
  const next = existing
    ? poll(tx, run, existing, submission, evaluation)
    : open(tx, run, latest ? latest.generation + 1 : 0, submission, evaluation);
  if ("is" in next) return next;

  const call = record(tx, run, existing, next);
  const { reply } = next;
  if (reply || !attempt) {
    store.saveAttempt({ runId: run.id, id: submission.attempt, call: refOf(call), reply });
  }
  if (!reply) return parkedReply(call);
  const released = reply.status === "allowed";
  return { is: "reply", reply: finalReply(reply, submission, call), released };
}

function open(
  tx: Transaction,
  run: Run,
  generation: number,
  submission: Submission,
  evaluation: CallEvaluation | undefined,
): Transition | NeedsEvaluation {
  const { tool, toolCallId, inputDigest, proxy } = submission;
  const stage = { approvals: [], fresh: false, charging: true };
  const found = decideInRun(tx, run, contextOf(tx, run, submission, stage), evaluation);
  if (found.is === "needs_evaluation") return found;
  const obstacle = proxy && wasCancelled(tx, run.id, proxy.key) ? RUN_ENDED : proxy?.obstacle;
  const possible = withObstacle(found, obstacle);
  const isFull = possible.is === "asks" && tx.store.openCalls().length >= LIMITS.parkedCalls;
  const decision = isFull ? overrule(possible, TOO_MANY_PENDING) : possible;

  const ref = { runId: run.id, key: callKey(toolCallId, inputDigest), generation };
  const position = run.ended
    ? { iteration: 1, callId: newCallId(tx) }
    : announceSubmitted(tx, run, ref, submission);
  const { policyVersion } = decision;
  const names = { tool, toolCallId, inputDigest, proxyKey: proxy?.key };
  const call = { ...ref, ...names, ...position, approvals: [], policyVersion };
  return begin(call, ifAskable(tx, run, decision, []), requestBaseOf(tx, run, submission), tx);
}

function poll(
  tx: Transaction,
  run: Run,
  stored: Call,
  submission: Submission,
  evaluation: CallEvaluation | undefined,
): Transition | NeedsEvaluation {
  const call = withFreshFacts(stored, submission);
  const { state, approvals, edit, inputDigest } = call;
  const isReleasing = state.is === "approved" && !awaitsFacts(state.request);
  if (!isReleasing && !(state.is === "released" && state.repeatable)) {
    return advance(call, { type: "polled" }, tx);
  }
  // A repeated read runs again, so it adds to the totals again.
  const stage = { approvals, fresh: isReleasing, charging: true };
  const { facts } = isReleasing ? state.request : (submission.edited ?? submission);
  const current = contextOf(tx, run, { ...submission, ...edit, facts, inputDigest }, stage);
  const found = decideInRun(tx, run, current, evaluation);
  if (found.is === "needs_evaluation") return found;
  // An outage does not cost an approval: the call keeps waiting until its deadline.
  const canWait = isReleasing && isOutage(found) && tx.now < state.request.deadline;
  if (canWait) return advance(call, { type: "polled" }, tx);
  const hasStaleFacts = isReleasing && state.request.staleFacts && found.is === "asks";
  const decision = hasStaleFacts ? overrule(found, STALE_FACTS) : found;
  return advance(call, { type: "polled", decision: ifAskable(tx, run, decision, approvals) }, tx);
}

function awaitsFacts({ staleFacts, refreshesFacts }: RequestBase): boolean {
  return staleFacts === true && refreshesFacts === true;
}

function withFreshFacts(call: Call, { edited, editedDigest }: Submission): Call {
  if (!edited || !editedDigest || !isOpen(call) || !awaitsFacts(call.state.request)) return call;
  const isOfThisEdit = canonicalize(edited.input) === canonicalize(call.state.request.input);
  return isOfThisEdit ? refreshFacts(call, edited.facts, editedDigest) : call;
}

/** The policy's decision, unless the run has ended or the audit log is too far behind. */
function decideInRun(
  tx: Transaction,
  run: Run,
  current: CallContext,
  evaluation: CallEvaluation | undefined,
): CallDecision | NeedsEvaluation {
  if (run.ended) return denyDecision(RUN_ENDED, run.policyVersion);
  const decision = decisionFor(tx, current, evaluation);
  if (decision.is === "refused" && decision.denial.code === "capability_unavailable") {
    const { reason } = decision.denial;
    reportMisconfiguration(tx, run, current.tool, { mistake: "unhonoured", reason });
  }
  const mayWrite =
    decision.is === "asks" || (decision.is === "permitted" && decision.effect !== "read");
  const isBehind = mayWrite && tx.store.auditBacklog() >= LIMITS.outboxEvents;
  return isBehind ? denyDecision(AUDIT_BACKLOG, decision.policyVersion) : decision;
}

/** Denies a call that would have been denied if it had become pending a moment earlier. */
function ifAskable(
  tx: Transaction,
  run: Run,
  decision: CallDecision,
  approvals: Approval[],
): CallDecision {
  if (decision.is !== "asks") return decision;
  if (isSteered(tx, run)) {
    return { ...overrule(decision, deniedByPerson()), approverId: run.identity.principalId };
  }
  const isDisconnected = tx.now >= (disconnectedAt(tx.store.presence(), run) ?? Infinity);
  const isLost = isDisconnected && awaitsRequester(decision.needs, approvals);
  return isLost ? overrule(decision, CONNECTION_CLOSED) : decision;
}

function requestBaseOf({ now }: Transaction, run: Run, submission: Submission): RequestBase {
  const { input, facts, refreshesFacts, honours, proxy } = submission;
  const timeoutMs = Math.min(run.settings.authorizeTimeoutMs, proxy?.timeoutMs ?? Infinity);
  const ownDeadline = now + timeoutMs;
  return {
    ...{ input, facts, refreshesFacts, honours },
    deadline: Math.min(ownDeadline, run.deadline),
    onDeadline: ownDeadline <= run.deadline ? timedOut(timeoutMs) : RUN_ENDED,
    polledAt: now,
  };
}

/** An attempt that was cancelled before it was submitted has no call, but its reply needs an id. */
function unsubmitted({ runId, id }: Attempt): Pick<Call, "callId" | "approvals"> {
  return { callId: `call_${runId}_${id}`, approvals: [] };
}

/** Unless it was edited, the submitted input has the digest that was decided and approved. */
function finalReply(
  final: FinalReply,
  { input, listApprovals }: Submission,
  { callId, approvals }: Pick<Call, "callId" | "approvals">,
): CallReply {
  if (final.status !== "allowed") return { ...final, callId };
  const listed = approvals.map(({ principalId, roles }) => ({ principalId, roles }));
  return { input, ...final, callId, ...(listApprovals && { approvals: listed }) };
}

function parkedReply(call: Call): SubmitProgress {
  if (!isOpen(call)) throw new Error("a settled call gave no reply");
  const { callId, state } = call;
  const { authorizationId, deadline, announced, input } = state.request;
  if (!announced) return { is: "needs_listing" };
  const expiresAt = new Date(deadline).toISOString();
  const edited = awaitsFacts(state.request) ? { input } : undefined;
  const reply = { status: "parked" as const, callId, authorizationId, expiresAt, edited };
  return { is: "reply", reply, released: false };
}
