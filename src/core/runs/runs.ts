import { RUN_ENDED } from "../approvals/denials.ts";
import type { RunSettings } from "../policy/agent.ts";
import { prefixOf } from "../protocol/chunks.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { FrameBody, RunErrorCode, StopFrame } from "../protocol/frames.ts";
import { LIMITS } from "../protocol/limits.ts";
import { OUTCOME_UNKNOWN } from "../protocol/transcript.ts";
import { identityOf, noteIdentity } from "./identity.ts";
import { emit, note } from "./record.ts";
import { type Caller, type Run, rootIdOf, type Turn } from "./run.ts";
import { applyEvent, runOf } from "./settle.ts";
import type { Step } from "./store.ts";
import { newStreamState } from "./stream-state.ts";

export type Ending =
  { type: "done" } | { type: "stopped" } | { type: "error"; code: RunErrorCode; message: string };

export function requireRun({ ledger }: Pick<Step, "ledger">, runId: string): Run {
  const run = ledger.findRun(runId);
  if (!run) throw new CountersignError("unauthorized", "the run that this token names is gone");
  return run;
}

export function requireOpenRun(step: Pick<Step, "ledger">, runId: string): Run {
  const run = requireRun(step, runId);
  if (!run.ended) return run;
  throw new CountersignError(
    "unauthorized",
    "this run has ended, so its token can only collect final replies",
  );
}

export function relayedRun({ ledger }: Pick<Step, "ledger">): Run | undefined {
  return ledger.openRuns().find(({ kind }) => kind === "relayed");
}

export function attachRun(
  step: Step,
  caller: Caller,
  settings: RunSettings,
  policyVersion: number,
): Run {
  requireRoomForRun(step);
  noteIdentity(step, caller.identity);
  return openRun(step, "attached", { caller, settings, policyVersion });
}

/** Whether a message of the person's waits for this run to end. It then steers the run. */
export function isSteered(step: Step, run: Run): boolean {
  return rootIdOf(run) === relayedRun(step)?.id && step.ledger.queueLength() > 0;
}

export function requireRoomForRun({ ledger }: Step): void {
  if (ledger.openRuns().length < LIMITS.openRuns) return;
  throw new CountersignError(
    "rate_limited",
    `this conversation is at its limit of ${LIMITS.openRuns} open runs; end each run when it is done`,
  );
}

/** A message starts a run, or steers the one under way and waits for it to end. */
export function acceptMessage(step: Step, turn: Turn): "started" | "queued" {
  const { ledger } = step;
  const current = relayedRun(step);
  if (!current) {
    startTurn(step, turn);
    return "started";
  }
  if (ledger.queueLength() >= LIMITS.queuedMessages) {
    throw new CountersignError(
      "rate_limited",
      `this conversation is at its limit of ${LIMITS.queuedMessages} queued messages`,
    );
  }
  enqueue(step, turn);
  for (const call of ledger.openCalls()) {
    if (rootIdOf(runOf(step, call)) !== current.id) continue;
    applyEvent(step, call, {
      type: "denied",
      by: turn.caller.identity.principalId,
    });
  }
  return "queued";
}

function enqueue({ ledger, randomId }: Step, turn: Turn): void {
  const { receipt = { messageId: randomId(), runId: `run_${randomId()}` } } = turn;
  ledger.enqueue({ ...turn, receipt });
  const text = prefixOf(turn.text, LIMITS.queuedTextLength);
  const truncated = text.length < turn.text.length || undefined;
  const message = { id: receipt.messageId, runId: receipt.runId, text, truncated };
  ledger.saveQueuedMessages([...ledger.queuedMessages(), message]);
}

/** Takes a message once, however often its client sends it, and returns the id of its run. */
export function acceptNamedMessage(step: Step, messageId: string, turn: Turn): string {
  const known = step.ledger.findReceipt(messageId);
  if (known?.dropped) {
    throw new CountersignError(
      "conflict",
      "the conversation was stopped before this message's turn",
    );
  }
  if (known) return known.runId;
  const receipt = { messageId, runId: `run_${step.randomId()}` };
  acceptMessage(step, { ...turn, receipt });
  step.ledger.saveReceipt(receipt);
  return receipt.runId;
}

/** Ends every run. The queue goes too: whoever says stop does not want the next run to start. */
export function stopAll(step: Step): void {
  dropQueue(step);
  for (const { id } of step.ledger.openRuns()) endRun(step, id, { type: "stopped" });
}

/** Takes a stop once. A message that it has overtaken is refused when it arrives. */
export function acceptStop(step: Step, { id, drop = [] }: StopFrame): void {
  const { ledger } = step;
  if (id !== undefined && ledger.findReceipt(id)) return;
  stopAll(step);
  for (const messageId of id === undefined ? drop : [id, ...drop]) {
    if (!ledger.findReceipt(messageId)) ledger.saveReceipt({ messageId, runId: "", dropped: true });
  }
}

export function dropQueue({ ledger }: Step): void {
  if (ledger.queueLength() === 0) return;
  ledger.saveQueuedMessages(ledger.queuedMessages().map((it) => ({ ...it, dropped: true })));
  for (let turn = ledger.dequeue(); turn; turn = ledger.dequeue()) {
    if (turn.receipt) ledger.saveReceipt({ ...turn.receipt, dropped: true });
  }
}

/** Settles the run's calls and sends its one last frame. Ending it again does nothing. */
export function endRun(step: Step, runId: string, ending: Ending): void {
  const { ledger } = step;
  const run = requireRun(step, runId);
  if (run.ended) return;

  for (const { id, parent } of ledger.openRuns()) {
    if (parent?.id === runId) endRun(step, id, { type: "done" });
  }
  for (const call of ledger.openCalls()) {
    if (call.runId === runId) applyEvent(step, call, { type: "cut_off", denial: RUN_ENDED });
  }
  for (const call of [...ledger.callsOfRun(runId)]) {
    if (call.state.is !== "released" || call.state.reported) continue;
    note(step, run, { type: "unreported", output: OUTCOME_UNKNOWN }, call);
  }
  if (ending.type === "stopped") emit(step, run, { type: "signal", signal: "stop" });
  const last: FrameBody =
    ending.type === "error" ? ending : { type: "done", text: wholeText(step, run) };
  emit(step, run, last);
  ledger.saveRun({ ...run, ended: true, endedAt: step.now });
  step.streams.delete(runId);

  const next = run.kind === "relayed" && ledger.dequeue();
  if (next) startTurn(step, next);
}

function startTurn(step: Step, turn: Turn): void {
  const run = openRun(step, "relayed", turn);
  const listed = step.ledger.queuedMessages();
  const waiting = listed.filter(({ runId, dropped }) => runId !== run.id && !dropped);
  if (waiting.length < listed.length) step.ledger.saveQueuedMessages(waiting);
  step.streams.set(run.id, newStreamState());
  note(step, run, { type: "message", text: turn.text }, { iteration: 1 });
  step.ledger.relay(run, turn);
}

function openRun(
  { ledger, now, randomId }: Step,
  kind: Run["kind"],
  { caller, settings, policyVersion, receipt }: Omit<Turn, "text">,
): Run {
  const run: Run = {
    id: receipt?.runId ?? `run_${randomId()}`,
    kind,
    conversationId: caller.conversationId,
    origin: caller.origin,
    agent: caller.agent,
    identity: identityOf({ ledger }, caller),
    settings,
    policyVersion,
    openedAt: now,
    deadline: now + settings.runTimeoutMs,
    afterSeq: ledger.lastSeq(),
    ended: false,
  };
  ledger.saveRun(run);
  return run;
}

function wholeText({ ledger }: Step, run: Run): string {
  if (run.kind !== "relayed") return "";
  let text = "";
  for (const { runId, body } of ledger.entriesAfter(run.afterSeq)) {
    if (runId === run.id && body.type === "text") text += body.text;
  }
  return text;
}
