/** Takes an attempt's request: a new call, a poll, or the repeat of one whose reply was lost. */

import {
  type Call,
  type CallRef,
  callKey,
  type Deferral,
  isClosed,
  isJoined,
  isOpen,
  newCallId,
  type RequestBase,
  refOf,
  type Transition,
} from "../approvals/call.ts";
import {
  awaitsRequester,
  type CallDecision,
  isPostponed,
  overrule,
} from "../approvals/decision.ts";
import { defersAtOnce, resumeIdOf } from "../approvals/deferral.ts";
import {
  AUDIT_BACKLOG,
  CONNECTION_CLOSED,
  deniedByPerson,
  RUN_ENDED,
  STALE_FACTS,
  TOO_MANY_PENDING,
  timedOut,
} from "../approvals/denials.ts";
import { type CallEvaluation, withObstacle } from "../approvals/evaluator.ts";
import { advance, begin, refreshFacts } from "../approvals/lifecycle.ts";
import type { Denial } from "../protocol/decision.ts";
import { CountersignError } from "../protocol/errors.ts";
import { isSameJson } from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { CallReply } from "../protocol/runs.ts";
import {
  finalReply,
  type Poll,
  predatesApproval,
  type Submission,
  unsubmitted,
} from "./attempts.ts";
import { contextOf, decideInRun, type Interruption, isInterruption } from "./call-context.ts";
import { findCallToJoin, findRepetition } from "./call-index.ts";
import { join, lacksFacts, pollJoined } from "./claim.ts";
import { disconnectedAt } from "./presence.ts";
import { wasCancelled } from "./proxied.ts";
import { applyEvent, record } from "./record.ts";
import { hasDiscovered, type Run } from "./run.ts";
import { isSteered, requireRun } from "./runs.ts";
import type { Transaction } from "./store.ts";
import { announceSubmitted } from "./streamed.ts";

export type SubmitProgress =
  | Interruption
  /** The call is pending, but nobody is told its id until the inbox has it. */
  | { is: "needs_listing" }
  | Replied;

export interface Replied {
  is: "reply";
  reply: CallReply;
  /** This transaction released the call, so its charges to the totals stand. */
  released: boolean;
  /** Set if the request may be held: when to look again, if nothing changes before. */
  recheckAt?: number;
}

export function submit(tx: Transaction, poll: Poll, evaluation?: CallEvaluation): SubmitProgress {
  const { store } = tx;
  const run = requireRun(tx, poll.runId);
  const key = callKey(poll.toolCallId, poll.inputDigest);
  const attempt = store.findAttempt(run.id, poll.attempt);
  // The retry of a model request takes over a call under the id that the model first gave it.
  if (attempt?.call && attempt.call.key !== key && !poll.proxy?.withholds) {
    throw new CountersignError(
      "conflict",
      "this attempt was already used for another call; use a new random `attempt` for each execution",
    );
  }
  if (attempt?.reply) {
    const call = attempt.call && store.findCall(attempt.call);
    const reply = finalReply(attempt.reply, poll, call ?? unsubmitted(attempt));
    return { is: "reply", reply, released: false };
  }

  // Denials are audited too, so past twice the limit a new attempt is refused with no event at all.
  if (!attempt && store.auditBacklog() >= 2 * LIMITS.outboxEvents) {
    throw new CountersignError("unavailable", AUDIT_BACKLOG.reason);
  }

  const latest = attempt?.call ? store.findCall(attempt.call) : store.findLatestCall(run.id, key);
  const ref = { runId: run.id, key, generation: latest ? latest.generation + 1 : 0 };
  const isPoll = latest && (attempt || isSharedWith(latest, poll));
  const earlier = isPoll ? undefined : findEarlier(tx, run, poll);
  if (earlier && isOpen(earlier) && !earlier.state.request.announced)
    return { is: "needs_listing" };
  const existing = isPoll ? latest : earlier && join(tx, run, ref, earlier, poll);
  const next = existing
    ? advanceExisting(tx, run, existing, poll, evaluation)
    : open(tx, run, ref, poll, evaluation);
  if ("is" in next) {
    if (next.is === "held" && existing) hold(tx, existing, poll);
    return next;
  }

  const call = record(tx, run, existing, next);
  const { reply } = next;
  if (reply || !attempt) {
    store.saveAttempt({ runId: run.id, id: poll.attempt, call: refOf(call), reply });
  }
  if (!reply) return parkedReply(tx, call, poll);
  const released = reply.status === "allowed";
  return { is: "reply", reply: finalReply(reply, poll, call), released };
}

function hold(tx: Transaction, call: Call, { runId, attempt }: Poll): void {
  applyEvent(tx, call, { type: "held" });
  if (!tx.store.findAttempt(runId, attempt)) {
    tx.store.saveAttempt({ runId, id: attempt, call: refOf(call) });
  }
}

/** Whether a new attempt is a rival for this call. One that cannot defer must never be deferred. */
function isSharedWith(call: Call, { canDefer, proxy }: Submission): boolean {
  // A model may write the same call twice, id and all. Each is a call of its own.
  if (proxy?.withholds) return call.proxyKey === proxy.key;
  const mayDefer = isJoined(call) || (isOpen(call) && call.deferral !== undefined);
  return !isClosed(call) && (canDefer === true || !mayDefer);
}

function findEarlier(tx: Transaction, run: Run, poll: Poll): Call | undefined {
  if (!poll.canDefer || run.kind === "child" || run.ended) return undefined;
  // A caller that could not run the call anyway is denied by itself, and the earlier call goes on.
  if (!hasDiscovered(run, poll.tool) || obstacleTo(tx, run, poll)) return undefined;
  return findCallToJoin(tx, run, poll.contentDigest ?? poll.inputDigest);
}

function obstacleTo(tx: Transaction, run: Run, { proxy }: Submission): Denial | undefined {
  return proxy && wasCancelled(tx, run.id, proxy.key) ? RUN_ENDED : proxy?.obstacle;
}

function open(
  tx: Transaction,
  run: Run,
  ref: CallRef,
  submission: Poll,
  evaluation: CallEvaluation | undefined,
): Transition | Interruption {
  const { tool, toolCallId, inputDigest, contentDigest, proxy } = submission;
  const repetition = findRepetition(tx, run, contentDigest ?? inputDigest, proxy?.withholds);
  const stage = { approvals: [], fresh: false, charging: true, mustAsk: repetition?.mustAsk };
  const current = contextOf(tx, run, submission, stage);
  const found = decideInRun(tx, run, submission, current, evaluation);
  if (isInterruption(found)) return found;
  const possible = withObstacle(found, obstacleTo(tx, run, submission));
  const isFull = possible.is === "asks" && tx.store.openCalls().length >= LIMITS.parkedCalls;
  const fitting = isFull ? overrule(possible, TOO_MANY_PENDING) : possible;
  const offered = fitting.is === "asks" ? deferralOf(tx, run, submission) : undefined;
  const decision = ifAskable(tx, run, fitting, { approvals: [], deferral: offered });

  const position = run.ended
    ? { toolCallId, iteration: 1, callId: newCallId(tx) }
    : announceSubmitted(tx, run, ref, submission);
  const { policyVersion } = decision;
  const deferral = decision.is === "asks" ? offered : undefined;
  const names = { tool, inputDigest, contentDigest, proxyKey: proxy?.key };
  const call = { ...ref, ...names, ...position, deferral, approvals: [], policyVersion };
  const base = { ...requestBaseOf(tx, run, submission, deferral), repeats: repetition?.repeats };
  return begin(call, decision, base, tx);
}

function advanceExisting(
  tx: Transaction,
  run: Run,
  stored: Call,
  poll: Poll,
  evaluation: CallEvaluation | undefined,
): Transition | Interruption {
  if (isJoined(stored)) return pollJoined(tx, run, stored, poll, evaluation);
  if (stored.deferred) return advance(stored, { type: "polled" }, tx);
  const call = withFreshFacts(stored, poll);
  const { state, approvals, edit, editedBy, inputDigest } = call;
  const isReleasing =
    state.is === "approved" &&
    !awaitsFacts(state.request) &&
    !predatesApproval(poll, { ...call, state });
  if (!isReleasing && !(state.is === "released" && state.repeatable)) {
    return advance(call, { type: "polled" }, tx);
  }
  // A repeated read runs again, so it adds to the totals again.
  const mustAsk = isReleasing && state.request.repeats !== undefined;
  const shown = isReleasing ? (state.request.recalled ?? []) : undefined;
  const stage = { approvals, editedBy, fresh: isReleasing, charging: true, mustAsk, shown };
  const { facts } = isReleasing ? state.request : (poll.edited ?? poll);
  const current = contextOf(tx, run, { ...poll, ...edit, facts, inputDigest }, stage);
  const found = decideInRun(tx, run, poll, current, evaluation);
  if (isInterruption(found)) return found;
  const canWait = isReleasing && isPostponed(found) && tx.now < state.request.deadline;
  if (canWait) return advance(call, { type: "polled" }, tx);
  const hasStaleFacts = isReleasing && state.request.staleFacts && found.is === "asks";
  const decision = hasStaleFacts ? overrule(found, STALE_FACTS) : found;
  const asked = { ...call, approvals: decision.approvals ?? approvals };
  return advance(call, { type: "polled", decision: ifAskable(tx, run, decision, asked) }, tx);
}

function awaitsFacts({ staleFacts, refreshesFacts }: RequestBase): boolean {
  return staleFacts === true && refreshesFacts === true;
}

function withFreshFacts(call: Call, { edited, editedDigest }: Submission): Call {
  if (!edited || !editedDigest || !isOpen(call) || !awaitsFacts(call.state.request)) return call;
  const isOfThisEdit = isSameJson(edited.input, call.state.request.input);
  return isOfThisEdit ? refreshFacts(call, edited.facts, editedDigest) : call;
}

/** Denies a call that would have been denied if it had become pending a moment earlier. */
function ifAskable(
  tx: Transaction,
  run: Run,
  decision: CallDecision,
  { approvals, deferral }: Pick<Call, "approvals" | "deferral">,
): CallDecision {
  if (decision.is !== "asks") return decision;
  if (isSteered(tx, run)) {
    return { ...overrule(decision, deniedByPerson()), approverId: run.identity.principalId };
  }
  if (defersAtOnce(deferral, tx.now)) return decision;
  const isDisconnected = tx.now >= (disconnectedAt(tx.store.presence(), run) ?? Infinity);
  const isLost = isDisconnected && awaitsRequester(decision.needs, approvals);
  return isLost ? overrule(decision, CONNECTION_CLOSED) : decision;
}

function deferralOf(tx: Transaction, run: Run, submission: Submission): Deferral | undefined {
  const { deferral: settings } = run.settings;
  if (!settings || !submission.canDefer) return undefined;
  return {
    resumeId: resumeIdOf(run.conversationId, tx),
    at: tx.now + Math.min(settings.afterMs, submission.proxy?.timeoutMs ?? Infinity),
    claimTimeoutMs: settings.claimTimeoutMs,
    // A resumed backend would run the tool by itself, where nothing claims the call.
    isRelayed: run.kind === "relayed" && !submission.proxy?.withholds,
  };
}

function requestBaseOf(
  { now }: Transaction,
  run: Run,
  { input, facts, refreshesFacts, honours, proxy }: Submission,
  deferral: Deferral | undefined,
): RequestBase {
  // A request that can be deferred outlasts its caller's patience, and its run.
  const patienceMs = deferral ? Infinity : (proxy?.timeoutMs ?? Infinity);
  const runDeadline = deferral ? Infinity : run.deadline;
  const timeoutMs = Math.min(run.settings.authorizeTimeoutMs, patienceMs);
  return {
    ...{ input, facts, refreshesFacts, honours },
    deadline: Math.min(now + timeoutMs, runDeadline),
    onDeadline: now + timeoutMs <= runDeadline ? timedOut(timeoutMs) : RUN_ENDED,
    polledAt: now,
  };
}

function parkedReply({ store }: Transaction, call: Call, poll: Poll): SubmitProgress {
  const joined = isJoined(call) ? call.state : undefined;
  const holder = joined ? store.findCall(joined.target) : call;
  if (!holder || !isOpen(holder)) throw new Error("a settled call gave no reply");
  const { request } = holder.state;
  const { authorizationId, deadline, announced, input } = request;
  if (!announced) return { is: "needs_listing" };
  const expiresAt = new Date(deadline).toISOString();
  const needsFacts = joined ? lacksFacts(holder, poll) : awaitsFacts(request);
  const parked = { status: "parked" as const, callId: call.callId, authorizationId, expiresAt };
  const reply = needsFacts ? { ...parked, edited: { input } } : parked;
  const needsNewRequest = needsFacts || predatesApproval(poll, holder);
  const recheckAt = needsNewRequest ? undefined : (joined?.deferAt ?? Infinity);
  return { is: "reply", reply, released: false, recheckAt };
}
