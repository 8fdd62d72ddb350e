import { isAskingRequester } from "../approvals/call.ts";
import { defersAtOnce } from "../approvals/deferral.ts";
import { CONNECTION_CLOSED, ERASED, KEY_REVOKED, paused } from "../approvals/denials.ts";
import { overdueAt } from "../approvals/escalation.ts";
import { expiryOf } from "../approvals/lifecycle.ts";
import { TIMING } from "../protocol/limits.ts";
import { type ActivePause, covers } from "../protocol/pauses.ts";
import { formatDuration } from "../protocol/time.ts";
import { disconnectedAt } from "./presence.ts";
import { applyEvent, runOf } from "./record.ts";
import { nextResumeAt, resumeRelayed } from "./resume.ts";
import type { Run } from "./run.ts";
import { dropQueue, endRun, relayedRun, stopAll } from "./runs.ts";
import type { Transaction } from "./store.ts";
import { loseResults } from "./unknown-outcomes.ts";

interface Deadline {
  at: number;
  enforce(): void;
}

/**
 * Enforces every deadline that has passed, earliest first, so that a late alarm changes when a
 * call is denied but never why. It runs before every other transaction.
 */
export function enforceDeadlines(tx: Transaction): void {
  for (let due = earliest(tx); due && due.at <= tx.now; due = earliest(tx)) due.enforce();
}

/** Infinity if there is none. */
export function nextDeadline(tx: Transaction): number {
  return earliest(tx)?.at ?? Infinity;
}

/** After a restart, a relayed run has lost its stream. */
export function interruptLostRun(tx: Transaction): void {
  const run = relayedRun(tx);
  if (!run || tx.streams.has(run.id)) return;
  const message = "the gateway restarted during this run; send the message again";
  endRun(tx, run.id, { type: "error", code: "run_interrupted", message });
}

/** Gives every call its outcome now, since the conversation will not be there to do so later. */
export function settleAll(tx: Transaction): void {
  const { store } = tx;
  stopAll(tx);
  for (const call of store.openCalls()) applyEvent(tx, call, { type: "expired", denial: ERASED });
  for (let run = store.nextAwaitingResults(); run; run = store.nextAwaitingResults()) {
    loseResults(tx, run);
  }
}

/** Ends all that a program was doing, its deferred calls included. */
export function revokeProgram(tx: Transaction): void {
  const { store } = tx;
  const event = { type: "expired", denial: KEY_REVOKED } as const;
  for (const call of store.openCalls()) applyEvent(tx, call, event);
  const message = "the key that opened this run has been revoked";
  for (const { id } of store.openRuns()) {
    endRun(tx, id, { type: "error", code: "unauthorized", message });
  }
}

function earliest(tx: Transaction): Deadline | undefined {
  let first: Deadline | undefined;
  for (const deadline of deadlines(tx)) {
    if (!first || deadline.at < first.at) first = deadline;
  }
  return first;
}

/** Of two at the same time the first listed wins, so a call is denied with its most specific cause. */
function* deadlines(tx: Transaction): Generator<Deadline> {
  const { store } = tx;
  const presence = store.presence();
  for (const call of store.openCalls()) {
    const { at, event } = expiryOf(call);
    yield { at, enforce: () => applyEvent(tx, call, event) };
    yield { at: overdueAt(call), enforce: () => applyEvent(tx, call, { type: "overdue" }) };
    if (call.deferred) continue;

    const { askedAt, polledAt, abandonAt } = call.state.request;
    if (abandonAt === undefined) {
      const silent = { type: "silent", graceMs: TIMING.silentGuardGraceMs } as const;
      yield { at: polledAt + TIMING.silentGuardMs, enforce: () => applyEvent(tx, call, silent) };
    }

    const closedAt =
      isAskingRequester(call) && !defersAtOnce(call.deferral, askedAt)
        ? disconnectedAt(presence, runOf(tx, call))
        : undefined;
    if (closedAt === undefined) continue;
    const closed = { type: "aborted", denial: CONNECTION_CLOSED } as const;
    yield { at: closedAt, enforce: () => applyEvent(tx, call, closed) };
  }
  for (const run of store.openRuns()) {
    yield { at: run.deadline, enforce: () => expire(tx, run) };

    const pause = findPauseEnding(tx, run);
    if (pause) yield { at: Date.parse(pause.since), enforce: () => endPaused(tx, run, pause) };

    const stops = run.settings.ifClosed === "stop" && !run.outlivesConnection;
    const closedAt = stops ? disconnectedAt(presence, run) : undefined;
    if (closedAt !== undefined) yield { at: closedAt, enforce: () => stopDisconnected(tx, run) };
  }
  const ended = store.nextAwaitingResults();
  if (ended?.resultsDueAt) yield { at: ended.resultsDueAt, enforce: () => loseResults(tx, ended) };

  const resumeAt = nextResumeAt(tx);
  // Listed last, and never before now, so that no run is started for a call that has expired.
  if (resumeAt < Infinity)
    yield { at: Math.max(resumeAt, tx.now), enforce: () => resumeRelayed(tx) };
}

function expire(tx: Transaction, { id, settings }: Run): void {
  const message = `the run reached its runTimeout of ${formatDuration(settings.runTimeoutMs)}`;
  endRun(tx, id, { type: "error", code: "run_timeout", message });
}

/** A run that is opened during a pause stays open, and each of its calls is denied. */
function findPauseEnding(tx: Transaction, run: Run): ActivePause | undefined {
  const { identity, agent, openedAt } = run;
  return tx
    .knownPauses(identity.tenantId)
    .find((pause) => covers(pause, { ...identity, agent }) && openedAt < Date.parse(pause.since));
}

function endPaused(tx: Transaction, run: Run, pause: ActivePause): void {
  if (run.kind === "relayed") dropQueue(tx);
  endRun(tx, run.id, { type: "error", code: "paused", message: paused(pause).reason });
}

function stopDisconnected(tx: Transaction, run: Run): void {
  if (run.kind === "relayed") dropQueue(tx);
  endRun(tx, run.id, { type: "stopped" });
}
