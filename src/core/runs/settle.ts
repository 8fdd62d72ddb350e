import type { Call, FinalReply } from "../approvals/call.ts";
import { RUN_ENDED } from "../approvals/denials.ts";
import { advance, type CallEvent } from "../approvals/lifecycle.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { QuestionFrame } from "../protocol/frames.ts";
import type { CallResult } from "../protocol/runs.ts";
import { questionFrameOf } from "./question.ts";
import { record } from "./record.ts";
import type { Run } from "./run.ts";
import type { Step } from "./store.ts";

export function applyEvent(step: Step, call: Call, event: CallEvent): FinalReply | undefined {
  const next = advance(call, event, step);
  record(step, runOf(step, call), call, next);
  return next.reply;
}

export function runOf({ ledger }: Step, call: Call): Run {
  const run = ledger.findRun(call.runId);
  if (!run) throw new Error("a call outlived its run's record");
  return run;
}

export function report(step: Step, runId: string, result: CallResult): void {
  const attempt = step.ledger.findAttempt(runId, result.attempt);
  const call = attempt?.call && step.ledger.findCall(attempt.call);
  if (!call) throw new CountersignError("not_found", "this run has no such attempt");
  if (attempt.reply?.status !== "allowed") {
    throw new CountersignError("conflict", "this attempt was not released, so it has no result");
  }
  applyEvent(step, call, { type: "reported", output: result.output, isError: result.isError });
}

export function cancel(step: Step, runId: string, attemptId: string): void {
  const attempt = step.ledger.findAttempt(runId, attemptId);
  if (attempt?.reply) return;
  const call = attempt?.call && step.ledger.findCall(attempt.call);
  // A cancellation can overtake its own submission, which must then ask nobody.
  const reply: FinalReply | undefined = call
    ? applyEvent(step, call, { type: "cancelled" })
    : { status: "denied", ...RUN_ENDED };
  step.ledger.saveAttempt({ runId, id: attemptId, call: attempt?.call, reply });
}

/** Tells clients of the questions that the inbox has now taken. */
export function announceListed(step: Step, authorizationIds: readonly string[]): void {
  for (const call of step.ledger.openCalls()) {
    const { authorizationId } = call.state.question;
    if (authorizationIds.includes(authorizationId)) applyEvent(step, call, { type: "listed" });
  }
}

export function pendingQuestions(step: Step): QuestionFrame[] {
  return step.ledger
    .openCalls()
    .filter(({ state }) => state.is === "parked" && state.question.announced)
    .map((call) => questionFrameOf(runOf(step, call), call, step.now))
    .sort((a, b) => a.seq - b.seq);
}
