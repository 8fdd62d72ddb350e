import { isAwaited, isJoined, type JoinedCall } from "../approvals/call.ts";
import { MOST_IGNORED_RESUMES, scheduleResume } from "../approvals/deferral.ts";
import { RUN_ENDED } from "../approvals/denials.ts";
import type { CallEvent } from "../approvals/lifecycle.ts";
import type { RunSettings } from "../policy/agent.ts";
import type { Denial } from "../protocol/decision.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { RunErrorCode, StopFrame } from "../protocol/frames.ts";
import { LIMITS } from "../protocol/limits.ts";
import { abridge, prefixOf } from "../protocol/text.ts";
import { callsToClaim } from "./call-index.ts";
import { identityOf, noteIdentity } from "./presence.ts";
import {
  applyEvent,
  applyTransition,
  emit,
  note,
  reportMisconfiguration,
  runOf,
} from "./record.ts";
import { type Caller, type RelayedTurn, type Run, rootIdOf } from "./run.ts";
import type { Transaction } from "./store.ts";
import { newStreamState } from "./stream-state.ts";
import { awaitLateResults } from "./unknown-outcomes.ts";

export type Ending =
  { type: "done" } | { type: "stopped" } | { type: "error"; code: RunErrorCode; message: string };

export function requireRun({ store }: Pick<Transaction, "store">, runId: string): Run {
  const run = store.findRun(runId);
  if (!run) throw new CountersignError("unauthorized", "the run that this token names is gone");
  return run;
}

export function requireOpenRun(tx: Pick<Transaction, "store">, runId: string): Run {
  const run = requireRun(tx, runId);
  if (!run.ended) return run;
  throw new CountersignError(
    "unauthorized",
    "this run has ended, so its token can only collect final replies",
  );
}

export function relayedRun({ store }: Pick<Transaction, "store">): Run | undefined {
  return store.openRuns().find(({ kind }) => kind === "relayed");
}

export function attachRun(
  tx: Transaction,
  caller: Caller,
  settings: RunSettings,
  policyVersion: number,
): Run {
  requireRoomForRun(tx);
  noteIdentity(tx, caller.identity);
  const run = openRun(tx, "attached", { caller, settings, policyVersion });
  tx.store.markUsed(run);
  return run;
}

/** Whether a message of the person's waits for this run to end. It then steers the run. */
export function isSteered(tx: Transaction, run: Run): boolean {
  return rootIdOf(run) === relayedRun(tx)?.id && tx.store.queueLength() > 0;
}

/** When a joined call's caller goes on without the answer. A steering message ends its wait. */
export function leavesJoinedAt(tx: Transaction, call: JoinedCall): number {
  return isSteered(tx, runOf(tx, call)) ? 0 : call.state.deferAt;
}

export function requireRoomForRun({ store }: Transaction): void {
  if (store.openRuns().length < LIMITS.openRuns) return;
  throw new CountersignError(
    "rate_limited",
    `this conversation is at its limit of ${LIMITS.openRuns} open runs; end each run when it is done`,
  );
}

/** A message starts a run, or steers the one under way and waits for it to end. */
export function acceptMessage(tx: Transaction, turn: RelayedTurn): "started" | "queued" {
  const { store } = tx;
  const current = relayedRun(tx);
  if (!current) {
    startTurn(tx, turn);
    return "started";
  }
  if (store.queueLength() >= LIMITS.queuedMessages) {
    throw new CountersignError(
      "rate_limited",
      `this conversation is at its limit of ${LIMITS.queuedMessages} queued messages`,
    );
  }
  enqueue(tx, turn);
  for (const call of store.openCalls()) {
    if (call.deferred || call.state.is !== "pending") continue;
    if (rootIdOf(runOf(tx, call)) !== current.id) continue;
    applyEvent(tx, call, {
      type: "denied",
      by: turn.caller.identity.principalId,
    });
  }
  return "queued";
}

function enqueue({ store, randomId }: Transaction, turn: RelayedTurn): void {
  const { receipt = { messageId: randomId(), runId: `run_${randomId()}` } } = turn;
  store.enqueue({ ...turn, receipt });
  const text = prefixOf(turn.text, LIMITS.queuedTextLength);
  const truncated = text.length < turn.text.length || undefined;
  const message = { id: receipt.messageId, runId: receipt.runId, text, truncated };
  store.saveQueuedMessages([...store.queuedMessages(), message]);
}

/** Takes a message once, however often its client sends it, and returns the id of its run. */
export function acceptNamedMessage(tx: Transaction, messageId: string, turn: RelayedTurn): string {
  const known = tx.store.findReceipt(messageId);
  if (known?.dropped) {
    throw new CountersignError(
      "conflict",
      "the conversation was stopped before this message's turn",
    );
  }
  if (known) return known.runId;
  const receipt = { messageId, runId: `run_${tx.randomId()}` };
  acceptMessage(tx, { ...turn, receipt });
  tx.store.saveReceipt(receipt);
  return receipt.runId;
}

/** Ends every run. The queue goes too: whoever says stop does not want the next run to start. */
export function stopAll(tx: Transaction): void {
  dropQueue(tx);
  for (const { id } of tx.store.openRuns()) endRun(tx, id, { type: "stopped" });
}

/** Takes a stop once. A message that was sent before it, and arrives after it, is refused. */
export function acceptStop(tx: Transaction, { id, drop = [] }: StopFrame): void {
  const { store } = tx;
  if (id !== undefined && store.findReceipt(id)) return;
  stopAll(tx);
  for (const messageId of id === undefined ? drop : [id, ...drop]) {
    if (!store.findReceipt(messageId)) store.saveReceipt({ messageId, runId: "", dropped: true });
  }
}

export function dropQueue({ store }: Transaction): void {
  if (store.queueLength() === 0) return;
  store.saveQueuedMessages(store.queuedMessages().map((it) => ({ ...it, dropped: true })));
  for (let turn = store.dequeue(); turn; turn = store.dequeue()) {
    if (turn.receipt) store.saveReceipt({ ...turn.receipt, dropped: true });
  }
}

/** Settles the run's calls and sends its one last frame. Ending it again does nothing. */
export function endRun(tx: Transaction, runId: string, ending: Ending): void {
  const { store } = tx;
  const run = requireRun(tx, runId);
  if (run.ended) return;

  const denial: Denial | undefined =
    ending.type === "error" && ending.code === "paused"
      ? { code: ending.code, reason: ending.message }
      : undefined;
  for (const { id, parent } of store.openRuns()) {
    if (parent?.id === runId) endRun(tx, id, denial ? ending : { type: "done" });
  }
  // Its principal did not choose to end a run that failed, so its calls are deferred if they can be.
  const event: CallEvent =
    ending.type === "error" ? { type: "left", denial } : { type: "aborted", denial: RUN_ENDED };
  for (const call of store.openCalls()) if (call.runId === runId) applyEvent(tx, call, event);
  const calls = [...store.callsOfRun(runId)];
  for (const call of calls.filter(isJoined)) applyEvent(tx, call, event);
  const resultsDueAt = awaitLateResults(tx, run, calls);

  const isWakeUp = run.kind === "relayed" && run.resumes !== undefined;
  // A backend may be down for hours, and each try at waking it must not show as a failed turn.
  const isShown = !isWakeUp || hasEntries(tx, run);
  if (isShown) emitEnding(tx, run, ending);
  // A backend whose claim was cut short by a restart has done its part.
  const isRestart = ending.type === "error" && ending.code === "run_interrupted";
  const isExcused = denial !== undefined || (isRestart && calls.filter(isJoined).some(isAwaited));
  if (isWakeUp) resumeAgain(tx, run, !isExcused && (isShown || ending.type === "done"));
  const end = { endedAt: tx.now, lastSeq: store.lastSeq(), resultsDueAt, denial };
  store.saveRun({ ...run, ...end, ended: true });
  tx.streams.delete(runId);

  const next = run.kind === "relayed" && store.dequeue();
  if (next) startTurn(tx, next);
}

function emitEnding(tx: Transaction, run: Run, ending: Ending): void {
  if (ending.type === "stopped") emit(tx, run, { type: "signal", signal: "stop" });
  emit(tx, run, ending.type === "error" ? ending : { type: "done", text: wholeText(tx, run) });
}

function hasEntries({ store }: Transaction, run: Run): boolean {
  for (const { runId } of store.entriesAfter(run.afterSeq)) if (runId === run.id) return true;
  return false;
}

function resumeAgain(tx: Transaction, run: Run, wasAnswered: boolean): void {
  for (const call of callsToClaim(tx, run)) {
    const next = scheduleResume(call, wasAnswered, tx.now);
    applyTransition(tx, call, { call: next, effects: [] });
    if (next.state.request.claimable?.ignored !== MOST_IGNORED_RESUMES) continue;
    const reason = `the backend at agents.${run.agent}.backend.url answered ${MOST_IGNORED_RESUMES} resumed runs without claiming an approved call of "${call.tool}"; have it submit the calls that it is sent as \`resume\``;
    reportMisconfiguration(tx, run, call.tool, { mistake: "unresumed", reason });
  }
}

function startTurn(tx: Transaction, turn: RelayedTurn): void {
  const message = turn.settings.showMessage && abridge(turn.text, LIMITS.shownMessageLength);
  const run = openRun(tx, "relayed", turn, message ? { message } : {});
  tx.store.markUsed(run, turn.text);
  const listed = tx.store.queuedMessages();
  const waiting = listed.filter(({ runId, dropped }) => runId !== run.id && !dropped);
  if (waiting.length < listed.length) tx.store.saveQueuedMessages(waiting);
  tx.streams.set(run.id, newStreamState());
  note(tx, run, { type: "message", text: turn.text }, { iteration: 1 });
  tx.store.relay(run, turn);
}

export function openRun(
  { store, now, randomId }: Transaction,
  kind: Run["kind"],
  { caller, settings, policyVersion, receipt }: Omit<RelayedTurn, "text">,
  more?: Pick<Run, "message" | "resumes" | "catalog" | "outlivesConnection" | "isRouter">,
): Run {
  const run: Run = {
    id: receipt?.runId ?? `run_${randomId()}`,
    kind,
    conversationId: caller.conversationId,
    threadId: caller.threadId,
    origin: caller.origin,
    agent: caller.agent,
    identity: identityOf({ store }, caller),
    // Nobody can connect to a program's conversation, so its calls wait for the inbox.
    settings: caller.identity.keyId ? { ...settings, ifClosed: "wait" } : settings,
    policyVersion,
    openedAt: now,
    deadline: now + settings.runTimeoutMs,
    afterSeq: store.lastSeq(),
    ended: false,
    ...more,
  };
  store.saveRun(run);
  return run;
}

function wholeText({ store }: Transaction, run: Run): string {
  if (run.kind !== "relayed") return "";
  let text = "";
  for (const { runId, body } of store.entriesAfter(run.afterSeq)) {
    if (runId === run.id && body.type === "text") text += body.text;
  }
  return text;
}
