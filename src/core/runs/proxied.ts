/** Calls that wait inside a client's request to a Worker, the call's proxy: MCP's, and a model's. */
import { isAwaited, isJoined, isOpen } from "../approvals/call.ts";
import { RUN_ENDED } from "../approvals/denials.ts";
import type { RunSettings } from "../policy/agent.ts";
import { TIMING } from "../protocol/limits.ts";
import { callOfAttempt, cancel } from "./attempts.ts";
import { noteIdentity } from "./presence.ts";
import { applyEvent } from "./record.ts";
import type { Caller, Run } from "./run.ts";
import { leavesJoinedAt, openRun, requireRoomForRun } from "./runs.ts";
import type { Transaction } from "./store.ts";

/**
 * A router's clients know nothing of runs, so all their calls share one. The next is opened halfway
 * through its life, so that no call is cut short by its end.
 */
export function routerRun(
  tx: Transaction,
  caller: Caller,
  settings: RunSettings,
  policyVersion: number,
): Run {
  const current = tx.store
    .openRuns()
    .find(
      (run) =>
        run.isRouter &&
        run.deadline - tx.now > settings.runTimeoutMs / 2 &&
        JSON.stringify(run.settings) === JSON.stringify(settings),
    );
  if (!current) requireRoomForRun(tx);
  noteIdentity(tx, caller.identity);
  return (
    current ?? openRun(tx, "attached", { caller, settings, policyVersion }, { isRouter: true })
  );
}

export function cancelProxied(tx: Transaction, runId: string, key: string): void {
  const { store } = tx;
  const runIds = store.findRun(runId)?.isRouter ? store.openRuns().map(({ id }) => id) : [runId];
  for (const call of store.openCalls()) {
    if (!runIds.includes(call.runId) || call.proxyKey !== key) continue;
    applyEvent(tx, call, { type: "aborted", denial: RUN_ENDED });
  }
  // A cancellation can arrive before its call, so it is stored as a cancelled attempt of that name.
  for (const id of runIds) cancel(tx, id, key);
}

export function wasCancelled({ store }: Transaction, runId: string, key: string): boolean {
  return store.findAttempt(runId, key) !== undefined;
}

/** The client's connection has ended, though it may yet cancel the call in another request. */
export function abandonProxied(tx: Transaction, runId: string, attemptId: string): void {
  const call = callOfAttempt(tx, runId, attemptId);
  if (call?.deferral) applyEvent(tx, call, { type: "silent", graceMs: TIMING.proxyReturnMs });
  else cancel(tx, runId, attemptId);
}

/** The caller is gone for good. Its call is deferred if it can be, or else withdrawn. */
export function leaveProxied(tx: Transaction, runId: string, attemptId: string): void {
  const call = callOfAttempt(tx, runId, attemptId);
  if (call && isAwaited(call)) applyEvent(tx, call, { type: "left" });
}

/** Until when the attempt's call waits for people, and for nothing from its proxy. */
export function waitsForPeopleUntil(tx: Transaction, runId: string, attemptId: string): number {
  const call = callOfAttempt(tx, runId, attemptId);
  if (!call || !isAwaited(call)) return 0;
  if (isJoined(call)) {
    const isPending = tx.store.findCall(call.state.target)?.state.is === "pending";
    return isPending ? leavesJoinedAt(tx, call) : 0;
  }
  return call.state.is === "pending" && call.state.request.abandonAt === undefined ? Infinity : 0;
}

/** A restart may have ended the proxies too, so each must poll again soon or lose its call. */
export function awaitProxies(tx: Transaction): void {
  for (const call of tx.store.openCalls()) {
    if (call.proxyKey === undefined) continue;
    applyEvent(tx, call, { type: "silent", graceMs: TIMING.proxyReturnMs });
  }
}

/** Whether an approval could be lost with the call's proxy. That of a call which can be deferred cannot. */
export function isAwaitingProxy({ store }: Transaction, authorizationId: string): boolean {
  const call = store.findCallByRequest(authorizationId);
  if (call?.proxyKey === undefined || call.deferral) return false;
  return isOpen(call) && call.state.request.abandonAt !== undefined;
}
