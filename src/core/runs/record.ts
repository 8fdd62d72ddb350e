/** Stores a call's transitions, with their frames, audit events and messages to others. */
import {
  type Call,
  type FinalReply,
  isAskingRequester,
  isOpen,
  type Transition,
} from "../approvals/call.ts";
import { auditFieldsOf } from "../approvals/decision.ts";
import { mergeHistories } from "../approvals/evaluate.ts";
import { advance, type CallEvent } from "../approvals/lifecycle.ts";
import {
  type AuditSubject,
  auditEvent,
  executing,
  type Misconfiguration,
  misconfigurationEvent,
} from "../audit/event.ts";
import { noteEnding, noteRelease } from "../facts/results.ts";
import type { FrameBody, RunFrameType } from "../protocol/frames.ts";
import type { Json } from "../protocol/json.ts";
import { updateIndex } from "./call-index.ts";
import type { Entry, NoteBody } from "./entry.ts";
import { remember } from "./grants.ts";
import { inboxChanges, isUnknown } from "./inbox.ts";
import { forgetOverflow } from "./kept-results.ts";
import { notify } from "./notices.ts";
import { lineageOf, type Run, runSubject } from "./run.ts";
import type { Transaction } from "./store.ts";

type EntryPosition = Pick<Entry, "iteration" | "callSeq" | "callId">;

export function applyEvent(tx: Transaction, call: Call, event: CallEvent): FinalReply | undefined {
  const next = advance(call, event, tx);
  applyTransition(tx, call, next);
  return next.reply;
}

export function applyTransition(tx: Transaction, call: Call, next: Transition): Call {
  return record(tx, runOf(tx, call), call, next);
}

export function runOf({ store }: Transaction, call: Call): Run {
  const run = store.findRun(call.runId);
  if (!run) throw new Error("a call outlived its run's record");
  return run;
}

export function record(
  tx: Transaction,
  run: Run,
  before: Call | undefined,
  next: Transition,
): Call {
  let { call } = next;
  const { store } = tx;
  for (const effect of next.effects) {
    switch (effect.type) {
      case "audit":
        store.audit(auditEvent(tx, callSubject(run, call), effect.note));
        break;
      case "history":
        addToHistory(tx, effect.untrusted, effect.toolId);
        break;
      case "released": {
        const { callId, runId, tool } = call;
        const { type: _, ...release } = effect;
        noteRelease(store.results, { ...release, callId, runId, tool, releasedAt: tx.now });
        forgetOverflow(tx);
        break;
      }
      case "ended":
        noteEnding(store.results, call.callId, effect);
        forgetOverflow(tx);
        break;
      case "remember":
        remember(tx, run, call, effect);
        break;
      case "result":
        recordResult(tx, run, call, effect.output, effect.isError);
        break;
      case "frame": {
        const seq = emit(tx, run, effect.body, call);
        if (effect.body.type === "tool_authorization") call = { ...call, requestSeq: seq };
        notify(tx, run, call, effect.body);
        break;
      }
      case "notice":
        notify(tx, run, call, { type: effect.about });
        break;
    }
  }
  if (call === before) return call;
  store.saveCall(call);
  updateIndex(tx, before, call);
  for (const entry of inboxChanges(run, before, call, tx.now, next.effects)) {
    store.postToTenant(entry);
  }
  if (isUnknown(call) !== isUnknown(before)) {
    const unknown = isUnknown(call)
      ? { since: tx.now, subject: callSubject(run, call) }
      : undefined;
    store.postToTenant({ tenantId: run.identity.tenantId, callId: call.callId, unknown });
  }
  const waitsForOthers = call.state.is === "pending" && !isAskingRequester(call);
  if (waitsForOthers && !call.deferred) letOutliveConnection(tx, run);
  if (run.ended && before && isOpen(before) && !isOpen(call)) {
    store.saveRun({ ...run, settledAt: tx.now });
  }
  return call;
}

/** Logs a frame, which clients get if the agent's `emit` lists its type. Returns its `seq`. */
export function emit(
  tx: Transaction,
  run: Run,
  body: FrameBody,
  position: Partial<EntryPosition> = {},
): number {
  const { iteration = tx.streams.get(run.id)?.iteration ?? 1, callSeq, callId } = position;
  const sent = run.settings.emit.includes(emitTypeOf(body));
  return tx.store.append(run, { body, sent, iteration, callSeq, callId, ...lineageOf(run) });
}

/** The frames about an approval request are sent to whoever is sent the request. */
function emitTypeOf({ type }: FrameBody): RunFrameType {
  const isAboutRequest = type === "approval" || type === "joined" || type === "deferred";
  return isAboutRequest ? "tool_authorization" : type;
}

/** Logs something for the transcript alone. */
export function note(tx: Transaction, run: Run, body: NoteBody, position: EntryPosition): void {
  const { iteration, callSeq } = position;
  tx.store.append(run, { body, sent: false, iteration, callSeq });
}

export function addToHistory({ store }: Transaction, untrusted: boolean, tool?: string): void {
  const history = store.history();
  const merged = mergeHistories(history, { untrusted, tools: tool === undefined ? [] : [tool] });
  if (merged !== history) store.saveHistory(merged);
}

export function reportMisconfiguration(
  tx: Transaction,
  run: Run,
  tool: string,
  found: Misconfiguration,
): void {
  tx.store.audit(misconfigurationEvent(tx, { ...runSubject(run), ...executing(tool) }, found));
}

function recordResult(tx: Transaction, run: Run, call: Call, output: Json, isError: boolean): void {
  if (call.callSeq === undefined) return;
  const slot = tx.streams.get(run.id)?.slots.find(({ callSeq }) => callSeq === call.callSeq);
  if (slot) slot.result = { output, isError };
  // A call that a relayed backend ran gets its frame from the stream, and an ended run gets none.
  const ranInBackend = call.state.is === "released" && call.proxyKey === undefined;
  if (run.ended || (run.kind === "relayed" && ranInBackend)) {
    note(tx, run, { type: "outcome", output, isError }, call);
    return;
  }
  const { tool, toolCallId, authorizationId } = call;
  emit(tx, run, { type: "tool_result", tool, toolCallId, authorizationId, output, isError }, call);
}

function letOutliveConnection({ store }: Transaction, { id }: Run): void {
  for (let run = store.findRun(id); run; run = run.parent && store.findRun(run.parent.id)) {
    if (!run.outlivesConnection) store.saveRun({ ...run, outlivesConnection: true });
  }
}

function callSubject(run: Run, call: Call): AuditSubject {
  const { callId, toolCallId, authorizationId, inputDigest, policyVersion, observed } = call;
  const { tenantId, principalId } = run.identity;
  return {
    ...runSubject(run),
    who: { tenantId, principalId },
    ...executing(call.tool),
    ...{ callId, toolCallId, authorizationId, inputDigest, policyVersion, observed },
    ...auditFieldsOf(call),
  };
}
