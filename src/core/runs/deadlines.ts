import { CONNECTION_CLOSED } from "../approvals/denials.ts";
import { lapseOf } from "../approvals/lifecycle.ts";
import { formatDuration } from "../protocol/duration.ts";
import { TIMING } from "../protocol/limits.ts";
import { desertedAt } from "./presence.ts";
import { isAskingRequester } from "./question.ts";
import type { Run } from "./run.ts";
import { dropQueue, endRun, relayedRun } from "./runs.ts";
import { applyEvent, runOf } from "./settle.ts";
import type { Step } from "./store.ts";

interface Deadline {
  at: number;
  enforce(): void;
}

/**
 * Enforces every deadline that has passed, earliest first, so that a late alarm changes when a
 * call is denied but never why. It runs before every other step.
 */
export function enforceDeadlines(step: Step): void {
  for (let due = earliest(step); due && due.at <= step.now; due = earliest(step)) due.enforce();
}

export function nextDeadline(step: Step): number | undefined {
  return earliest(step)?.at;
}

/** After a restart, a relayed run has lost its stream. */
export function interruptLostRun(step: Step): void {
  const run = relayedRun(step);
  if (!run || step.streams.has(run.id)) return;
  const message = "the gateway restarted during this run; send the message again";
  endRun(step, run.id, { type: "error", code: "run_interrupted", message });
}

function earliest(step: Step): Deadline | undefined {
  let first: Deadline | undefined;
  for (const deadline of deadlines(step)) {
    if (!first || deadline.at < first.at) first = deadline;
  }
  return first;
}

/** Where two fall together the earlier listed wins, so a call is told its own, closer, cause. */
function* deadlines(step: Step): Generator<Deadline> {
  const { ledger } = step;
  const presence = ledger.presence();
  for (const call of ledger.openCalls()) {
    const { at, denial } = lapseOf(call);
    yield { at, enforce: () => applyEvent(step, call, { type: "cut_off", denial }) };

    const { polledAt, abandonAt } = call.state.question;
    if (abandonAt === undefined) {
      const silent = { type: "silent", graceMs: TIMING.silentGuardGraceMs } as const;
      yield { at: polledAt + TIMING.silentGuardMs, enforce: () => applyEvent(step, call, silent) };
    }

    const closedAt = isAskingRequester(call) ? desertedAt(presence, runOf(step, call)) : undefined;
    if (closedAt === undefined) continue;
    const closed = { type: "cut_off", denial: CONNECTION_CLOSED } as const;
    yield { at: closedAt, enforce: () => applyEvent(step, call, closed) };
  }
  for (const run of ledger.openRuns()) {
    yield { at: run.deadline, enforce: () => expire(step, run) };

    const stops = run.settings.ifClosed === "stop" && !run.outlivesConnection;
    const closedAt = stops ? desertedAt(presence, run) : undefined;
    if (closedAt !== undefined) yield { at: closedAt, enforce: () => stopDeserted(step, run) };
  }
}

function expire(step: Step, { id, settings }: Run): void {
  const message = `the run reached its runTimeout of ${formatDuration(settings.runTimeoutMs)}`;
  endRun(step, id, { type: "error", code: "run_timeout", message });
}

function stopDeserted(step: Step, run: Run): void {
  if (run.kind === "relayed") dropQueue(step);
  endRun(step, run.id, { type: "stopped" });
}
