/** Takes the events of a relayed backend's stream. */

import canonicalize from "canonicalize";
import {
  type Call,
  type CallRecord,
  type CallRef,
  isAwaited,
  newCallId,
} from "../approvals/call.ts";
import { RUN_ENDED } from "../approvals/denials.ts";
import { outputToShow } from "../approvals/outcomes.ts";
import { type Agent, findTool } from "../policy/agent.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import { asText } from "../protocol/json.ts";
import { formatBytes, LIMITS } from "../protocol/limits.ts";
import { applyEvent, emit, note, reportMisconfiguration } from "./record.ts";
import type { Run } from "./run.ts";
import { endRun } from "./runs.ts";
import type { Transaction } from "./store.ts";
import {
  enterIteration,
  findByInput,
  findStreamed,
  findSubmitted,
  type Slot,
  type StreamedCall,
  type StreamState,
} from "./stream-state.ts";

interface ToolResult {
  type: "tool_result";
  toolCallId: string;
  tool?: string;
  output: Json;
  isError: boolean;
}

/** What a backend's stream can say, in any format. It can neither request nor give an approval. */
export type BackendEvent =
  | { type: "text"; text: string }
  | { type: "step_end" }
  | ({ type: "tool_call"; rejected: boolean } & StreamedCall)
  | ToolResult
  /** For a standard client, unread. One that is `about` a frame type is sent only if that type is. */
  | { type: "chunk"; chunk: JsonObject; about?: "tool_call" | "tool_result" }
  /** A chunk whose `output` is that of the call `toolCallId` so far. */
  | { type: "preliminary"; chunk: JsonObject }
  /** `text` counts only if none was streamed. */
  | { type: "done"; text?: string }
  | { type: "error"; message: string };

/**
 * Gives a submitted call its `tool_call` frame, unless the stream has shown it already.
 * `joins` is the id of the earlier call that it is, if any.
 */
export function announceSubmitted(
  tx: Transaction,
  run: Run,
  ref: CallRef,
  submitted: StreamedCall & { proxy?: object },
  joins?: string,
): Pick<CallRecord, "toolCallId" | "iteration" | "callSeq" | "callId"> {
  const stream = tx.streams.get(run.id);
  if (!stream) {
    return {
      toolCallId: submitted.toolCallId,
      iteration: 1,
      ...announce(tx, run, submitted, joins),
    };
  }
  const slot = findStreamed(stream, submitted) ?? addSlot(tx, run, stream, submitted, joins);
  if (joins !== undefined || slot.expectsJoin) slot.callId = joins ?? newCallId(tx);
  slot.call = ref;
  slot.proxied = submitted.proxy !== undefined;
  const { toolCallId, iteration, callSeq, callId } = slot;
  return { toolCallId, iteration, callSeq, callId };
}

export function takeBackendEvent(
  tx: Transaction,
  runId: string,
  agent: Agent,
  event: BackendEvent,
): void {
  const stream = tx.streams.get(runId);
  const run = stream && tx.store.findRun(runId);
  if (!run) return;
  switch (event.type) {
    case "text":
      takeText(tx, run, stream, event.text);
      break;
    case "step_end":
      stream.stepEnded = true;
      break;
    case "tool_call": {
      const submitted = event.rejected ? undefined : findSubmitted(stream, event);
      const slot = submitted ?? addStreamedSlot(tx, run, stream, event);
      slot.streamed = true;
      slot.streamedAs = event.toolCallId;
      slot.rejected = event.rejected;
      break;
    }
    case "tool_result":
      takeResult(tx, run, stream, agent, event);
      break;
    case "chunk":
      if (!event.about || run.settings.emit.includes(event.about)) {
        takeChunk(tx, run, stream, event.chunk);
      }
      break;
    case "preliminary":
      takePreliminary(tx, run, stream, agent, event.chunk);
      break;
    case "done":
      if (stream.textLength === 0) takeText(tx, run, stream, event.text ?? "");
      endRun(tx, runId, { type: "done" });
      break;
    case "error":
      endRun(tx, runId, { type: "error", code: "backend_unavailable", message: event.message });
      break;
  }
}

function takeText(tx: Transaction, run: Run, stream: StreamState, text: string): void {
  if (text === "") return;
  // Text is stored late. After a restart, only this shows that clients have seen a resumed run.
  if (run.resumes && stream.textLength === 0) {
    note(tx, run, { type: "message", text: "" }, { iteration: 1 });
  }
  stream.textLength += text.length;
  if (endsAsTooLarge(tx, run, stream)) return;
  emit(tx, run, { type: "text", text }, { iteration: enterIteration(stream) });
}

function takeChunk(tx: Transaction, run: Run, stream: StreamState, chunk: JsonObject): void {
  // The transcript has no use for a chunk, so one that no client gets is not stored.
  if (!run.settings.emit.includes("chunk")) return;
  stream.chunksLength += JSON.stringify(chunk).length;
  if (!endsAsTooLarge(tx, run, stream)) emit(tx, run, { type: "chunk", chunk });
}

/** It is shown only where the final result would be, and redacted as that is. */
function takePreliminary(
  tx: Transaction,
  run: Run,
  stream: StreamState,
  agent: Agent,
  chunk: JsonObject,
): void {
  const slots = stream.slots.filter(({ toolCallId }) => toolCallId === chunk.toolCallId);
  // Of two calls with one id, there is no telling whose redactions apply.
  const slot = slots.length === 1 ? slots[0] : undefined;
  if (!slot || !run.settings.emit.includes("tool_result")) return;
  const call = slot.call && tx.store.findCall(slot.call);
  if (call?.state.is === "released") {
    takeChunk(tx, run, stream, { ...chunk, output: outputToShow(call, chunk.output ?? null) });
  } else if (findTool(agent, slot.tool)?.listing.runsAt) {
    takeChunk(tx, run, stream, chunk);
  }
}

function endsAsTooLarge(tx: Transaction, run: Run, stream: StreamState): boolean {
  if (stream.textLength + stream.chunksLength <= LIMITS.replyLength) return false;
  const message = `the backend's reply is past the limit of ${formatBytes(LIMITS.replyLength)}`;
  endRun(tx, run.id, { type: "error", code: "too_large", message });
  return true;
}

function takeResult(
  tx: Transaction,
  run: Run,
  stream: StreamState,
  agent: Agent,
  result: ToolResult,
): void {
  const { toolCallId, isError } = result;
  const slot = findByResult(tx, stream, result);
  stream.slots = stream.slots.filter((other) => other !== slot);
  const tool = slot?.tool ?? result.tool ?? toolCallId;
  const call = slot?.call && tx.store.findCall(slot.call);

  if (slot && takeProxiedResult(tx, stream, slot)) return;
  const wasProxied = !call && takeUnpaired(stream, tool);
  // The denial, or the pending result, was this call's result, whatever the framework made of it.
  if (call && !isAwaited(call) && call.state.is !== "released") return;
  if (call && isAwaited(call) && isError) {
    applyEvent(tx, call, { type: "cancelled" });
  } else if (
    call ? isAwaited(call) : !wasProxied && ranUnguarded(run, agent, tool, slot, isError)
  ) {
    const message = `the backend ran the tool "${tool}" without asking Countersign; wrap its tools in the guard: \`tools: await guard(tools, { agent: "${run.agent}", request })\``;
    reportMisconfiguration(tx, run, tool, { mistake: "unguarded", reason: message });
    // Left without a result it would read as refused, and the model might run it again.
    if (slot) note(tx, run, { type: "outcome", output: message, isError: true }, slot);
    endRun(tx, run.id, { type: "error", code: "capability_unavailable", message });
  } else if (slot) {
    const output = call ? outputToShow(call, result.output) : result.output;
    const names = { tool, toolCallId, authorizationId: call?.authorizationId };
    emit(tx, run, { type: "tool_result", ...names, output, isError }, slot);
  }
}

/** Whether the result of a call that was never submitted shows that a tool ran. */
function ranUnguarded(
  run: Run,
  agent: Agent,
  name: string,
  slot: Slot | undefined,
  isError: boolean,
): boolean {
  const tool = findTool(agent, name);
  if (tool?.listing.runsAt) return false;
  if (!isError) return true;
  // An error may be the framework's refusal, or that of a guard which could not reach us.
  const hasGuard = run.catalog !== undefined;
  return tool !== undefined && !slot?.rejected && !hasGuard;
}

/** Its frame comes before its guard says whether it joins a deferred call, so that is assumed. */
function addStreamedSlot(tx: Transaction, run: Run, stream: StreamState, call: StreamedCall): Slot {
  const candidates = tx.store.openCalls().filter((it) => it.deferral && it.tool === call.tool);
  const input = candidates.length > 0 && canonicalize(call.input);
  const earlier = candidates.find(({ state }) => canonicalize(state.request.input) === input);
  const slot = addSlot(tx, run, stream, call, earlier?.callId);
  slot.expectsJoin = earlier !== undefined;
  return slot;
}

function addSlot(
  tx: Transaction,
  run: Run,
  stream: StreamState,
  call: StreamedCall,
  callId: string | undefined,
): Slot {
  const iteration = enterIteration(stream);
  const { tool, toolCallId, input } = call;
  const slot: Slot = {
    tool,
    toolCallId,
    input,
    iteration,
    ...announce(tx, run, call, callId),
    streamed: false,
    rejected: false,
  };
  stream.slots.push(slot);
  return slot;
}

function announce(
  tx: Transaction,
  run: Run,
  { tool, toolCallId, input }: StreamedCall,
  callId = newCallId(tx),
): Pick<Slot, "callSeq" | "callId"> {
  const callSeq = emit(tx, run, { type: "tool_call", tool, toolCallId, input }, { callId });
  return { callSeq, callId };
}

/** A result names its call by id alone. Of calls that share one, it is taken to be the likeliest's. */
function findByResult(
  { store }: Transaction,
  stream: StreamState,
  result: ToolResult,
): Slot | undefined {
  const named = stream.slots.filter((it) => (it.streamedAs ?? it.toolCallId) === result.toolCallId);
  if (named.length < 2) return named[0];
  const text = asText(result.output);
  const tests: ((slot: Slot) => boolean)[] = [
    (slot) => slot.result !== undefined && asText(slot.result.output) === text,
    (slot) => (slot.rejected || slot.result?.isError) === result.isError,
    (slot) => result.isError && slot.call === undefined,
    (slot) => (slot.call && store.findCall(slot.call))?.state.is === "released",
    (slot) => slot.result !== undefined,
    (slot) => slot.call === undefined,
    (slot) => slot.streamed,
  ];
  return tests.map((test) => named.find(test)).find(Boolean) ?? named[0];
}

/**
 * Takes the stream's result for a slot, if its call is proxied. The gateway has shown the real
 * result itself, so all that the stream adds is that the backend has stopped waiting.
 */
function takeProxiedResult(tx: Transaction, stream: StreamState, slot: Slot): boolean {
  const callOf = ({ call }: Slot): Call | undefined => call && tx.store.findCall(call);
  const isSettled = (other: Slot): boolean => {
    const call = other.proxied ? callOf(other) : undefined;
    return call !== undefined && !isAwaited(call);
  };
  const call = callOf(slot);
  if (!slot.proxied || !call) return false;
  if (!isAwaited(call)) return true;

  // Two calls with one tool and input may have been paired crosswise.
  const twin = findByInput(stream.slots.filter(isSettled), slot);
  if (twin) twin.call = slot.call;
  else applyEvent(tx, call, { type: "aborted", denial: RUN_ENDED });
  return true;
}

/** A framework that fills in defaults sends another input than its stream showed, so nothing pairs. */
function takeUnpaired(stream: StreamState, tool: string): boolean {
  const unpaired = stream.slots.find((it) => it.proxied && !it.streamed && it.tool === tool);
  stream.slots = stream.slots.filter((slot) => slot !== unpaired);
  return unpaired !== undefined;
}
