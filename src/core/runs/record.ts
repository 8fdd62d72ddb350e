import type { Call, CallRecord, Transition } from "../approvals/call.ts";
import type { AuditEvent } from "../audit/event.ts";
import type { FrameBody } from "../protocol/frames.ts";
import type { Json } from "../protocol/json.ts";
import { runEvent } from "./audit.ts";
import type { NoteBody } from "./entry.ts";
import { remember } from "./grants.ts";
import { addToHistory } from "./history.ts";
import { inboxChanges } from "./inbox.ts";
import { noticeOf } from "./notices.ts";
import { isAskingRequester } from "./question.ts";
import { lineageOf, type Run } from "./run.ts";
import type { Step } from "./store.ts";

type Place = Pick<CallRecord, "iteration" | "callSeq">;

/** Logs a frame, which clients get if the agent's `emit` lists its type. */
export function emit(step: Step, run: Run, body: FrameBody, place?: Place): number {
  const { iteration, callSeq } = place ?? { iteration: step.streams.get(run.id)?.iteration ?? 1 };
  const sent = run.settings.emit.includes(
    body.type === "approval" ? "tool_authorization" : body.type,
  );
  return step.ledger.append(run, { body, sent, iteration, callSeq, ...lineageOf(run) });
}

/** Logs something for the transcript alone. */
export function note(step: Step, run: Run, body: NoteBody, { iteration, callSeq }: Place): void {
  step.ledger.append(run, { body, sent: false, iteration, callSeq });
}

/** Stores a transition: the call, its frames and its audit events. */
export function record(step: Step, run: Run, before: Call | undefined, next: Transition): Call {
  let { call } = next;
  const { ledger } = step;
  for (const effect of next.effects) {
    switch (effect.type) {
      case "audit":
        ledger.audit({ ...callEvent(step, run, call), ...effect.note });
        break;
      case "history":
        addToHistory(step, effect.untrusted, call.tool);
        break;
      case "remember":
        remember(step, run, call, effect);
        break;
      case "result":
        recordResult(step, run, call, effect.output, effect.isError);
        break;
      case "frame": {
        const seq = emit(step, run, effect.body, call);
        if (effect.body.type === "tool_authorization") call = { ...call, questionSeq: seq };
        const notice = noticeOf(run, call.tool, effect.body, step.now);
        if (notice) ledger.notify(run, notice);
        break;
      }
    }
  }
  if (call === before) return call;
  ledger.saveCall(call);
  const entries = inboxChanges(run, before, call, step.now, next.effects);
  for (const entry of entries) ledger.postToInbox(entry);
  if (call.state.is === "parked" && !isAskingRequester(call)) letOutliveConnection(step, run);
  return call;
}

function letOutliveConnection({ ledger }: Step, { id }: Run): void {
  for (let run = ledger.findRun(id); run; run = run.parent && ledger.findRun(run.parent.id)) {
    if (!run.outlivesConnection) ledger.saveRun({ ...run, outlivesConnection: true });
  }
}

/** Audits a wiring mistake. Its id is the mistake's own, so the log keeps it once for each tool. */
export function reportMiswiring(
  step: Step,
  run: Run,
  tool: string,
  mistake: "undeclared" | "unguarded" | "unhonoured",
  reason: string,
): void {
  step.ledger.audit({
    ...toolEvent(step, run, tool),
    id: miswiringId(mistake, run.agent, tool),
    kind: "misconfigured",
    code: "capability_unavailable",
    reason,
  });
}

export function miswiringId(mistake: string, agent: string, tool: string): string {
  return ["misconfigured", mistake, agent, tool].map(encodeURIComponent).join(":");
}

function recordResult(step: Step, run: Run, call: Call, output: Json, isError: boolean): void {
  if (call.callSeq === undefined) return;
  const slot = step.streams.get(run.id)?.slots.find(({ callSeq }) => callSeq === call.callSeq);
  if (slot) slot.result = { output, isError };
  // A call that a relayed backend ran gets its frame from the stream, and an ended run gets none.
  const ranInBackend = call.state.is === "released" && call.mcpRequest === undefined;
  if (run.ended || (run.kind === "relayed" && ranInBackend)) {
    note(step, run, { type: "outcome", output, isError }, call);
    return;
  }
  const { tool, toolCallId, authorizationId } = call;
  emit(
    step,
    run,
    { type: "tool_result", tool, toolCallId, output, isError, authorizationId },
    call,
  );
}

function callEvent(step: Step, run: Run, call: Call): Omit<AuditEvent, "kind"> {
  const { toolCallId, authorizationId, inputDigest, policyVersion, auditInput, observed } = call;
  return {
    ...toolEvent(step, run, call.tool),
    toolCallId,
    authorizationId,
    inputDigest,
    policyVersion,
    input: auditInput,
    observed,
  };
}

function toolEvent(step: Step, run: Run, tool: string): Omit<AuditEvent, "kind"> {
  return { ...runEvent(step, run), action: "execute", resource: { type: "tool", id: tool } };
}
