/** An attempt at a call: what it submits, what it is told, and how it ends. */
import type { Attempt, Call, FinalReply, OpenCall } from "../approvals/call.ts";
import { RUN_ENDED } from "../approvals/denials.ts";
import type { History } from "../approvals/evaluate.ts";
import { loseResult } from "../approvals/outcomes.ts";
import type { Denial } from "../protocol/decision.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { CallReply, CallRequest, CallResult } from "../protocol/runs.ts";
import { applyEvent, applyTransition } from "./record.ts";
import type { Transaction } from "./store.ts";

export interface ProxyOptions {
  /** What the client names the call by, to cancel it. */
  key: string;
  /** How long the client can wait. */
  timeoutMs: number;
  /** Why the call could not be run, even if it were allowed. */
  obstacle?: Denial;
  /** The caller has not seen the call: it goes from the model to the gateway, and on only if released. */
  withholds?: true;
}

export interface Submission extends CallRequest {
  runId: string;
  inputDigest: string;
  /** The digest of its tool and input alone, if it has facts. */
  contentDigest?: string;
  /** The digest of `edited`. */
  editedDigest?: string;
  /** Set by the gateway alone, for a call that it runs itself. */
  proxy?: ProxyOptions;
}

/** A submission, and when its request reached the conversation. */
export interface Poll extends Submission {
  arrivedAt: number;
  /**
   * Set while other calls that must be released together with this one may still need an answer. It
   * is then asked about or denied, but not released. This is the history as those before it will leave it.
   */
  heldWith?: History;
}

/**
 * A held request may be that of a caller who has died since. So a call that can be deferred is
 * released only to a request that arrives after its approval.
 */
export function predatesApproval({ arrivedAt }: Poll, { deferral, state }: OpenCall): boolean {
  return deferral !== undefined && arrivedAt < (state.request.approvedAt ?? 0);
}

/** Unless it was edited, the submitted input has the digest that was decided and approved. */
export function finalReply(
  final: FinalReply,
  { input, listApprovals }: Submission,
  { callId, approvals }: Pick<Call, "callId" | "approvals">,
): CallReply {
  if (final.status !== "allowed") return { ...final, callId };
  const listed = approvals.map(({ principalId, roles, escalatedMs }) => ({
    principalId,
    roles,
    escalatedMs,
  }));
  return { input, ...final, callId, ...(listApprovals && { approvals: listed }) };
}

/** An attempt that was cancelled before it was submitted has no call, but its reply needs an id. */
export function unsubmitted({ runId, id }: Attempt): Pick<Call, "callId" | "approvals"> {
  return { callId: `call_${runId}_${id}`, approvals: [] };
}

export function callOfAttempt({ store }: Transaction, runId: string, id: string): Call | undefined {
  const ref = store.findAttempt(runId, id)?.call;
  return ref && store.findCall(ref);
}

export interface Report extends CallResult {
  /** Set by the gateway alone: it sent the call to its server, and got no result. */
  isLost?: boolean;
}

export function report(tx: Transaction, runId: string, result: Report): void {
  const attempt = tx.store.findAttempt(runId, result.attempt);
  const call = attempt?.call && tx.store.findCall(attempt.call);
  if (!call) throw new CountersignError("not_found", "this run has no such attempt");
  if (attempt.reply?.status !== "allowed") {
    throw new CountersignError("conflict", "this attempt was not released, so it has no result");
  }
  const { output, isError, isLost } = result;
  const isWrite = call.state.is === "released" && !call.state.repeatable;
  if (isLost && isWrite) applyTransition(tx, call, loseResult(call, output));
  else applyEvent(tx, call, { type: "reported", output, isError });
}

export function cancel(tx: Transaction, runId: string, attemptId: string): void {
  const attempt = tx.store.findAttempt(runId, attemptId);
  if (attempt?.reply) return;
  const call = attempt?.call && tx.store.findCall(attempt.call);
  // A cancellation can arrive before its submission, which must then ask nobody.
  const reply: FinalReply | undefined = call
    ? applyEvent(tx, call, { type: "cancelled" })
    : { status: "denied", ...RUN_ENDED };
  tx.store.saveAttempt({ runId, id: attemptId, call: attempt?.call, reply });
}
