/** How an attempt ends: with its result, or cancelled. */
import type { FinalReply } from "../approvals/call.ts";
import { RUN_ENDED } from "../approvals/denials.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { CallResult } from "../protocol/runs.ts";
import { applyEvent } from "./record.ts";
import type { Transaction } from "./store.ts";

export function report(tx: Transaction, runId: string, result: CallResult): void {
  const attempt = tx.store.findAttempt(runId, result.attempt);
  const call = attempt?.call && tx.store.findCall(attempt.call);
  if (!call) throw new CountersignError("not_found", "this run has no such attempt");
  if (attempt.reply?.status !== "allowed") {
    throw new CountersignError("conflict", "this attempt was not released, so it has no result");
  }
  applyEvent(tx, call, { type: "reported", output: result.output, isError: result.isError });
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
