import type { Call } from "../approvals/call.ts";
import { RUN_ENDED } from "../approvals/denials.ts";
import { toDenialResult } from "../protocol/decision.ts";
import type {
  DeferredState,
  ToolMessage,
  TranscriptMessage,
  TranscriptRun,
} from "../protocol/transcript.ts";
import type { Entry } from "./entry.ts";
import type { Run } from "./run.ts";

/** What the log cannot say within one page. */
export interface Records {
  findRun(runId: string): Run | undefined;
  findCallByRequest(authorizationId: string): Call | undefined;
}

/** Folds a range of the log into messages. Every call of an ended run has a result. */
export function transcriptOf(entries: Iterable<Entry>, records: Records): TranscriptMessage[] {
  const messages: TranscriptMessage[] = [];
  const calls = new Map<number | undefined, ToolMessage>();
  const endedRuns = new Set<string>();

  for (const { body, seq, runId, iteration, callSeq, agent, rootRunId } of entries) {
    const call = calls.get(callSeq);
    switch (body.type) {
      case "message":
        // A standard client may send files alone, or only the result of a tool of its own.
        if (body.text !== "") messages.push({ role: "user", runId, iteration, text: body.text });
        break;
      case "text": {
        const last = messages.at(-1);
        if (last?.role === "assistant" && last.runId === runId && last.iteration === iteration) {
          last.text += body.text;
        } else {
          messages.push({ role: "assistant", runId, iteration, text: body.text });
        }
        break;
      }
      case "tool_call": {
        const { tool, toolCallId, input } = body;
        const message: ToolMessage = { role: "tool", runId, iteration, tool, toolCallId, input };
        if (agent) Object.assign(message, { agent, rootRunId });
        calls.set(seq, message);
        messages.push(message);
        break;
      }
      case "tool_authorization":
        if (call) Object.assign(call, { authorizationId: body.authorizationId, input: body.input });
        break;
      case "joined":
        if (call) call.authorizationId = body.authorizationId;
        break;
      case "deferred":
        if (call)
          Object.assign(call, { authorizationId: body.authorizationId, deferred: "pending" });
        break;
      case "tool_result":
      case "outcome": {
        const { output, isError, truncated } = body;
        if (call) Object.assign(call, { output, isError, truncated });
        break;
      }
      case "unreported":
        if (call) giveResultIfNone(call, body.output);
        break;
      case "done":
      case "error":
        endedRuns.add(runId);
        break;
      case "signal":
        if (call && "input" in body) Object.assign(call, { input: body.input, edited: true });
        break;
      case "approval":
      case "chunk":
        break;
    }
  }

  // Providers refuse a history that holds a call with no result.
  for (const call of calls.values()) {
    if (endedRuns.has(call.runId)) giveResultIfNone(call, toDenialResult(RUN_ENDED));
    if (call.deferred) updateDeferred(call, records.findCallByRequest(call.authorizationId ?? ""));
  }
  return messages;
}

/** A deferred call may be settled any number of pages later, so its record is read in place of the log. */
function updateDeferred(message: ToolMessage, call: Call | undefined): void {
  if (!call || call.state.is === "joined") {
    message.deferred = undefined;
    return;
  }
  const { state } = call;
  message.authorizationId = call.authorizationId;
  message.deferred = (state.is === "claimed" ? "released" : state.is) satisfies DeferredState;
  if (state.is === "denied") message.output = toDenialResult(state.denial);
}

/**
 * The messages as a client may read them: what their runs' `emit` would have sent it. Nothing is
 * shown of a run that is no longer stored, but its user's message.
 */
export function shownTo(entries: Entry[], records: Records): TranscriptMessage[] {
  const runIds = new Set(entries.map(({ runId }) => runId));
  const shown = new Map([...runIds].map((runId) => [runId, typesShown(records.findRun(runId))]));
  const toldOfDenial = new Set<string | undefined>(
    entries.flatMap(({ body, sent }) =>
      sent && body.type === "signal" && body.signal === "authorize" && !body.allowed
        ? body.authorizationId
        : [],
    ),
  );

  return transcriptOf(entries, records).flatMap((message): TranscriptMessage[] => {
    const types = shown.get(message.runId) ?? [];
    if (message.role === "user") return [message];
    if (message.role !== "tool") return types.includes("text") ? [message] : [];

    const { output, isError, truncated, ...call } = message;
    const wasAsked = call.authorizationId !== undefined && types.includes("tool_authorization");
    const showsInput = wasAsked || types.includes("tool_call");
    const wasToldOfDenial = call.deferred
      ? call.deferred === "denied" && types.includes("signal")
      : toldOfDenial.has(call.authorizationId);
    const showsOutput = types.includes("tool_result") || wasToldOfDenial;
    if (!showsInput)
      return showsOutput && output !== undefined ? [{ ...message, input: null }] : [];
    return [showsOutput ? message : call];
  });
}

function typesShown(run: Run | undefined): readonly string[] {
  const types = run?.settings.emit ?? [];
  // A `done` frame holds the run's whole text.
  return run?.ended && types.includes("done") ? [...types, "text"] : types;
}

/** The state of each run in a range of the log. An open run may have begun before the range. */
export function runsOf(entries: Iterable<Entry>, records: Records): TranscriptRun[] {
  const runs = new Map<string, TranscriptRun>();
  for (const entry of entries) {
    const { body, runId } = entry;
    const run = runs.get(runId) ?? runBeginningAt(entry, records.findRun(runId));
    if (!run) continue;
    runs.set(runId, run);
    if (body.type === "signal" && body.signal === "stop") run.state = "stopped";
    if (body.type === "done" && run.state === "open") run.state = "done";
    if (body.type === "error") {
      run.state = "failed";
      run.error = { code: body.code, message: body.message };
    }
  }
  return [...runs.values()];
}

/** Undefined for a deferred call's frame that comes after its run's end, on an earlier page. */
function runBeginningAt(entry: Entry, stored: Run | undefined): TranscriptRun | undefined {
  const { body, seq, runId, agent } = entry;
  if (stored?.lastSeq !== undefined && seq > stored.lastSeq) return undefined;
  const apparentKind = body.type === "message" ? "relayed" : agent ? "child" : "attached";
  const kind = stored?.kind ?? apparentKind;
  const after = stored && !stored.ended ? stored.afterSeq : seq - 1;
  return { runId, kind, ...(stored?.resumes && { resumed: true }), state: "open", after };
}

function giveResultIfNone(call: ToolMessage, output: ToolMessage["output"]): void {
  if (call.output === undefined) Object.assign(call, { output, isError: true });
}
