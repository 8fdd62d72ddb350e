/** The transitions of a call whose caller goes on without the answer. */
import { PENDING_RESULT, PENDING_RESULT_TO_RETRY } from "../protocol/decision.ts";
import type { ApprovedCall } from "../protocol/runs.ts";
import type { Clock } from "../protocol/time.ts";
import {
  approvedBy,
  type Call,
  type CallEffect,
  type Deferral,
  type FinalReply,
  isOpen,
  type OpenCall,
  type Transition,
  withRequest,
} from "./call.ts";

/** A backend that is down is tried again after a quarter of the time that the call has waited for it. */
const RETRY = { shortestMs: 1000, longestMs: 300_000, share: 0.25 };

/**
 * The waits after resumed runs that a backend answers without claiming. Each such run costs a
 * model's reply, so they are few, and far enough apart for a passing fault to end.
 */
const WAITS_AFTER_IGNORED_MS = [60_000, 600_000];

export const MOST_IGNORED_RESUMES = WAITS_AFTER_IGNORED_MS.length + 1;

const RESUME_ID = /^resume_([0-9a-f]{64})_[0-9a-f]{32}$/;

/** It names its conversation, since whoever resumes a call has nothing else to find it by. */
export function resumeIdOf(conversationId: string, clock: Clock): string {
  return `resume_${conversationId}_${clock.randomId()}`;
}

export function conversationNamedBy(resumeId: string): string | undefined {
  return RESUME_ID.exec(resumeId)?.[1];
}

/** Nobody waits for such a request, so it does not matter whether anybody is connected. */
export function defersAtOnce(deferral: Deferral | undefined, askedAt: number): boolean {
  return deferral !== undefined && deferral.at <= askedAt;
}

/** Gives the caller the pending result. The approval request stays open. */
export function defer(call: Call): Transition {
  const { authorizationId = "", proxyKey } = call;
  const output = proxyKey === undefined ? PENDING_RESULT : PENDING_RESULT_TO_RETRY;
  const left = isOpen(call) ? withRequest(call, { abandonAt: undefined }) : call;
  return {
    call: { ...left, deferred: true },
    effects: [
      { type: "frame", body: { type: "deferred", authorizationId } },
      { type: "result", output, isError: true },
    ],
  };
}

/** Undefined until the inbox has the request, since nobody is told its id before then. */
export function deferredReply({ callId, deferral, state }: OpenCall): FinalReply | undefined {
  const { authorizationId, deadline, announced } = state.request;
  if (!deferral || !announced) return undefined;
  const expiresAt = new Date(deadline).toISOString();
  return { status: "deferred", callId, authorizationId, expiresAt, resumeId: deferral.resumeId };
}

/** Starts the wait for a claim, if this transition has left the call both approved and deferred. */
export function offerForClaim(next: Transition, now: number): Transition {
  const { call } = next;
  if (!isOpen(call) || !call.deferred || call.state.is !== "approved") return next;
  if (call.state.request.claimable) return next;
  const resumeAt = call.deferral?.isRelayed ? now : undefined;
  const offered = withRequest(call, { claimable: { since: now, resumeAt, ignored: 0 } });
  const { authorizationId } = call.state.request;
  const claimBy = new Date(claimDeadlineOf(offered) ?? now).toISOString();
  const granted: CallEffect = {
    type: "frame",
    body: { type: "approval", authorizationId, approvedBy: approvedBy(call), claimBy },
  };
  return { ...next, call: offered, effects: [...next.effects, granted] };
}

/** Undefined unless the call is waiting to be claimed. */
export function claimDeadlineOf(call: Call): number | undefined {
  const claimable = isOpen(call) ? call.state.request.claimable : undefined;
  return claimable && call.deferral && claimable.since + call.deferral.claimTimeoutMs;
}

export function approvedCallOf({ callId, toolCallId, tool, state }: OpenCall): ApprovedCall {
  return { callId, toolCallId, tool, input: state.request.input };
}

/** After a resumed run that did not claim the call. `wasAnswered`: its backend was up. */
export function scheduleResume(call: OpenCall, wasAnswered: boolean, now: number): OpenCall {
  const { claimable } = call.state.request;
  if (!claimable || claimable.resumeAt !== undefined) return call;
  const ignored = claimable.ignored + Number(wasAnswered);
  const backoffMs = Math.round((now - claimable.since) * RETRY.share);
  const delayMs = wasAnswered
    ? WAITS_AFTER_IGNORED_MS[claimable.ignored]
    : Math.min(Math.max(backoffMs, RETRY.shortestMs), RETRY.longestMs);
  const resumeAt = delayMs === undefined ? undefined : now + delayMs;
  return withRequest(call, { claimable: { ...claimable, ignored, resumeAt } });
}
