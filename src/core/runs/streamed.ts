import { type CallRecord, type CallRef, isOpen } from "../approvals/call.ts";
import { outputToShow } from "../approvals/outcomes.ts";
import type { Agent } from "../policy/agent.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import { formatBytes, LIMITS } from "../protocol/limits.ts";
import { type McpTerms, takeMcpResult, takeUnpaired } from "./mcp.ts";
import { emit, note, reportMiswiring } from "./record.ts";
import type { Run } from "./run.ts";
import { endRun } from "./runs.ts";
import { applyEvent } from "./settle.ts";
import type { Step } from "./store.ts";
import { enterIteration, findByInput, type Slot, type StreamState } from "./stream-state.ts";

interface ToolCall {
  tool: string;
  toolCallId: string;
  input: Json;
}

interface ToolResult {
  type: "tool_result";
  toolCallId: string;
  tool?: string;
  output: Json;
  isError: boolean;
}

/** What a backend's stream can say, in any dialect. It cannot ask or answer a question. */
export type BackendEvent =
  | { type: "text"; text: string }
  | { type: "step_end" }
  | ({ type: "tool_call"; rejected: boolean } & ToolCall)
  | ToolResult
  /** For a stock client, unread. One that is `about` a frame type is sent only if that type is. */
  | { type: "chunk"; chunk: JsonObject; about?: "tool_call" | "tool_result" }
  /** A chunk whose `output` is that of the call `toolCallId` so far. */
  | { type: "preliminary"; chunk: JsonObject }
  /** `text` counts only if none was streamed. */
  | { type: "done"; text?: string }
  | { type: "error"; message: string };

/** Gives a submitted call its `tool_call` frame, unless the stream has shown it already. */
export function announceSubmitted(
  step: Step,
  run: Run,
  ref: CallRef,
  submitted: ToolCall & { mcp?: McpTerms },
): Partial<Pick<CallRecord, "toolCallId">> & Pick<CallRecord, "iteration" | "callSeq"> {
  const stream = step.streams.get(run.id);
  if (!stream) return { iteration: 1, callSeq: announce(step, run, submitted) };
  const slot = findStreamed(stream, submitted) ?? addSlot(step, run, stream, submitted);
  slot.call = ref;
  slot.overMcp = submitted.mcp !== undefined;
  return { toolCallId: slot.toolCallId, iteration: slot.iteration, callSeq: slot.callSeq };
}

/** The call on the stream that a submission is, if the stream has shown it yet. */
export function findStreamed(
  { slots }: StreamState,
  submitted: ToolCall & { mcp?: McpTerms },
): Slot | undefined {
  const free = slots.filter(({ call, rejected }) => !call && !rejected);
  return submitted.mcp ? findByInput(free, submitted) : findById(free, submitted);
}

function findSubmitted({ slots }: StreamState, streamed: ToolCall): Slot | undefined {
  const unseen = slots.filter((slot) => !slot.streamed);
  const overMcp = unseen.filter((slot) => slot.overMcp);
  return findById(unseen, streamed) ?? findByInput(overMcp, streamed);
}

export function takeBackendEvent(
  step: Step,
  runId: string,
  agent: Agent,
  event: BackendEvent,
): void {
  const stream = step.streams.get(runId);
  const run = stream && step.ledger.findRun(runId);
  if (!run) return;
  switch (event.type) {
    case "text":
      takeText(step, run, stream, event.text);
      break;
    case "step_end":
      stream.stepEnded = true;
      break;
    case "tool_call": {
      const submitted = event.rejected ? undefined : findSubmitted(stream, event);
      const slot = submitted ?? addSlot(step, run, stream, event);
      slot.streamed = true;
      slot.streamedAs = event.toolCallId;
      slot.rejected = event.rejected;
      break;
    }
    case "tool_result":
      takeResult(step, run, stream, agent, event);
      break;
    case "chunk":
      if (!event.about || run.settings.emit.includes(event.about)) {
        takeChunk(step, run, stream, event.chunk);
      }
      break;
    case "preliminary":
      takePreliminary(step, run, stream, agent, event.chunk);
      break;
    case "done":
      if (stream.textLength === 0) takeText(step, run, stream, event.text ?? "");
      endRun(step, runId, { type: "done" });
      break;
    case "error":
      endRun(step, runId, { type: "error", code: "backend_unavailable", message: event.message });
      break;
  }
}

function takeText(step: Step, run: Run, stream: StreamState, text: string): void {
  if (text === "") return;
  stream.textLength += text.length;
  if (endsAsTooLarge(step, run, stream)) return;
  emit(step, run, { type: "text", text }, { iteration: enterIteration(stream) });
}

function takeChunk(step: Step, run: Run, stream: StreamState, chunk: JsonObject): void {
  // The transcript has no use for a chunk, so one that no client gets is not stored.
  if (!run.settings.emit.includes("chunk")) return;
  stream.chunksLength += JSON.stringify(chunk).length;
  if (!endsAsTooLarge(step, run, stream)) emit(step, run, { type: "chunk", chunk });
}

/** It is shown only where the final result would be, and redacted as that is. */
function takePreliminary(
  step: Step,
  run: Run,
  stream: StreamState,
  agent: Agent,
  chunk: JsonObject,
): void {
  const slots = stream.slots.filter(({ toolCallId }) => toolCallId === chunk.toolCallId);
  // Of two calls with one id, there is no telling whose redactions apply.
  const slot = slots.length === 1 ? slots[0] : undefined;
  if (!slot || !run.settings.emit.includes("tool_result")) return;
  const call = slot.call && step.ledger.findCall(slot.call);
  if (call?.state.is === "released") {
    takeChunk(step, run, stream, { ...chunk, output: outputToShow(call, chunk.output ?? null) });
  } else if (agent.tools.get(slot.tool)?.listing.runsAt) {
    takeChunk(step, run, stream, chunk);
  }
}

function endsAsTooLarge(step: Step, run: Run, stream: StreamState): boolean {
  if (stream.textLength + stream.chunksLength <= LIMITS.replyLength) return false;
  const message = `the backend's reply is past the limit of ${formatBytes(LIMITS.replyLength)}`;
  endRun(step, run.id, { type: "error", code: "too_large", message });
  return true;
}

function takeResult(
  step: Step,
  run: Run,
  stream: StreamState,
  agent: Agent,
  result: ToolResult,
): void {
  const { toolCallId, isError } = result;
  const slot = findByResult(step, stream, result);
  stream.slots = stream.slots.filter((other) => other !== slot);
  const tool = slot?.tool ?? result.tool ?? toolCallId;
  const call = slot?.call && step.ledger.findCall(slot.call);

  if (slot && takeMcpResult(step, stream, slot)) return;
  const ranOverMcp = !call && takeUnpaired(stream, tool);
  // The denial was this call's result, whatever the framework made of it.
  if (call?.state.is === "denied") return;
  if (call && isOpen(call) && isError) {
    applyEvent(step, call, { type: "cancelled" });
  } else if (call ? isOpen(call) : !ranOverMcp && ranUnguarded(run, agent, tool, slot, isError)) {
    const message = `the backend ran the tool "${tool}" without asking Countersign; wrap its tools in the guard: \`tools: await guard(tools, { agent: "${run.agent}", request })\``;
    reportMiswiring(step, run, tool, "unguarded", message);
    // Left without a result it would read as refused, and the model might run it again.
    if (slot) note(step, run, { type: "outcome", output: message, isError: true }, slot);
    endRun(step, run.id, { type: "error", code: "capability_unavailable", message });
  } else if (slot) {
    const output = call ? outputToShow(call, result.output) : result.output;
    const names = { tool, toolCallId, authorizationId: call?.authorizationId };
    emit(step, run, { type: "tool_result", ...names, output, isError }, slot);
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
  const tool = agent.tools.get(name);
  if (tool?.listing.runsAt) return false;
  if (!isError) return true;
  // An error may be the framework's refusal, or that of a guard which could not reach us.
  const hasGuard = run.catalog !== undefined;
  return tool !== undefined && !slot?.rejected && !hasGuard;
}

function addSlot(step: Step, run: Run, stream: StreamState, call: ToolCall): Slot {
  const iteration = enterIteration(stream);
  const { tool, toolCallId, input } = call;
  const callSeq = announce(step, run, call);
  const slot: Slot = {
    tool,
    toolCallId,
    input,
    iteration,
    callSeq,
    streamed: false,
    rejected: false,
  };
  stream.slots.push(slot);
  return slot;
}

function announce(step: Step, run: Run, { tool, toolCallId, input }: ToolCall): number {
  return emit(step, run, { type: "tool_call", tool, toolCallId, input });
}

/** The input tells apart calls that share an id. It may also differ, if a framework transformed it. */
function findById(slots: readonly Slot[], call: ToolCall): Slot | undefined {
  const named = slots.filter((it) => it.toolCallId === call.toolCallId && it.tool === call.tool);
  return (named.length > 1 && findByInput(named, call)) || named[0];
}

/** A result names its call by id alone. Of calls that share one, it is taken to be the likeliest's. */
function findByResult({ ledger }: Step, stream: StreamState, result: ToolResult): Slot | undefined {
  const named = stream.slots.filter((it) => (it.streamedAs ?? it.toolCallId) === result.toolCallId);
  if (named.length < 2) return named[0];
  const text = textOf(result.output);
  const tests: ((slot: Slot) => boolean)[] = [
    (slot) => slot.result !== undefined && textOf(slot.result.output) === text,
    (slot) => (slot.rejected || slot.result?.isError) === result.isError,
    (slot) => result.isError && slot.call === undefined,
    (slot) => (slot.call && ledger.findCall(slot.call))?.state.is === "released",
    (slot) => slot.result !== undefined,
    (slot) => slot.call === undefined,
    (slot) => slot.streamed,
  ];
  return tests.map((test) => named.find(test)).find(Boolean) ?? named[0];
}

/** Frameworks show an error, and some any output, as its JSON text. */
function textOf(output: Json): string {
  return typeof output === "string" ? output : JSON.stringify(output);
}
