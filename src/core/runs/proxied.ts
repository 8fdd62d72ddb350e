/** Calls that the gateway runs itself, inside a client's request to a Worker: the call's proxy. */
import { isOpen } from "../approvals/call.ts";
import { RUN_ENDED } from "../approvals/denials.ts";
import type { Denial } from "../protocol/decision.ts";
import { TIMING } from "../protocol/limits.ts";
import { cancel } from "./attempts.ts";
import { applyEvent } from "./record.ts";
import type { Transaction } from "./store.ts";

export interface ProxyOptions {
  /** What the client names the call by, to cancel it. */
  key: string;
  /** How long the client can wait. */
  timeoutMs: number;
  /** Why the call could not be run, even if it were allowed. */
  obstacle?: Denial;
}

export function cancelProxied(tx: Transaction, runId: string, key: string): void {
  for (const call of tx.store.openCalls()) {
    if (call.runId !== runId || call.proxyKey !== key) continue;
    applyEvent(tx, call, { type: "aborted", denial: RUN_ENDED });
  }
  // A cancellation can arrive before its call, so it is stored as a cancelled attempt of that name.
  cancel(tx, runId, key);
}

export function wasCancelled({ store }: Transaction, runId: string, key: string): boolean {
  return store.findAttempt(runId, key) !== undefined;
}

/** Whether the attempt's call waits for people, and for nothing from its proxy. */
export function isWaitingForPeople({ store }: Transaction, runId: string, id: string): boolean {
  const ref = store.findAttempt(runId, id)?.call;
  const state = ref && store.findCall(ref)?.state;
  return state?.is === "pending" && state.request.abandonAt === undefined;
}

/** A restart may have ended the proxies too, so each must poll again soon or lose its call. */
export function awaitProxies(tx: Transaction): void {
  for (const call of tx.store.openCalls()) {
    if (call.proxyKey === undefined) continue;
    applyEvent(tx, call, { type: "silent", graceMs: TIMING.proxyReturnMs });
  }
}

export function isAwaitingProxy({ store }: Transaction, authorizationId: string): boolean {
  const call = store.findCallByRequest(authorizationId);
  return call?.proxyKey !== undefined && isOpen(call) && call.state.request.abandonAt !== undefined;
}
