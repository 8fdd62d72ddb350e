import * as z from "zod";
import { CountersignError } from "../protocol/errors.ts";
import { isJsonObject, type JsonObject } from "../protocol/json.ts";
import { idSchema, toolCallIdSchema } from "../protocol/parse.ts";
import type { BackendEvent } from "../runs/streamed.ts";
import { eventParser, type Prompt, type ReplyReader, type StreamAdapter } from "./adapter.ts";
import { StreamedCalls } from "./ag-ui-calls.ts";
import { messagesToSend, toRunAgentInput } from "./ag-ui-input.ts";
import { contentSchema } from "./ag-ui-results.ts";
import { addedTo, catchUp, type SentMessages, summarize } from "./ag-ui-snapshot.ts";

const INTERRUPTED =
  "the backend paused with an interrupt, which the gateway never resumes; take its own approval step off the tool, and let the guard ask";

const optionalText = z.string().nullish();
const text = { messageId: optionalText, role: optionalText, subagentRunId: optionalText };

const parseEvent = eventParser([
  z.object({ type: z.literal("TEXT_MESSAGE_START"), ...text }),
  z.object({ type: z.literal("TEXT_MESSAGE_CONTENT"), ...text, delta: z.string() }),
  z.object({ type: z.literal("TEXT_MESSAGE_CHUNK"), ...text, delta: optionalText }),
  z.object({
    type: z.literal("TOOL_CALL_START"),
    toolCallId: toolCallIdSchema,
    toolCallName: idSchema,
  }),
  z.object({ type: z.literal("TOOL_CALL_ARGS"), toolCallId: toolCallIdSchema, delta: z.string() }),
  z.object({ type: z.literal("TOOL_CALL_END"), toolCallId: toolCallIdSchema }),
  z.object({
    type: z.literal("TOOL_CALL_CHUNK"),
    toolCallId: toolCallIdSchema.nullish(),
    toolCallName: idSchema.nullish(),
    delta: optionalText,
    subagentRunId: optionalText,
  }),
  z.object({
    type: z.literal("TOOL_CALL_RESULT"),
    toolCallId: toolCallIdSchema,
    content: contentSchema,
  }),
  z.object({ type: z.literal("STEP_FINISHED") }),
  z.object({
    type: z.literal("MESSAGES_SNAPSHOT"),
    messages: z.array(z.custom<JsonObject>(isJsonObject)),
  }),
  z.object({ type: z.literal("RUN_FINISHED"), outcome: z.object({ type: z.string() }).nullish() }),
  z.object({ type: z.literal("RUN_ERROR"), message: z.string() }),
]);

type AgUiEvent = NonNullable<ReturnType<typeof parseEvent>>;

/** AG-UI over HTTP, as its `HttpAgent` would ask for and read it. */
export const agUiAdapter: StreamAdapter = {
  requestBody: toRunAgentInput,
  replyReader: (_verbatim, prompt) => new AgUiReader(prompt),
};

class AgUiReader implements ReplyReader {
  readonly #sent: SentMessages;
  readonly #calls = new StreamedCalls();
  /** A chunk with no id continues the last one of the same agent or subagent. */
  readonly #chunkedCalls = new Map<string, string>();
  #chunkedMessage = "";
  /** Messages that are streamed, but in another role than the assistant's. */
  readonly #asides = new Set<string>();
  #snapshotText = "";

  constructor(prompt: Prompt) {
    this.#sent = summarize(messagesToSend(prompt));
  }

  isComplete(): boolean {
    return false;
  }

  read(data: string): BackendEvent[] {
    const event = parseEvent(data);
    const calls = this.#calls;
    switch (event?.type) {
      case undefined:
        return [];
      case "TEXT_MESSAGE_START":
      case "TEXT_MESSAGE_CONTENT":
      case "TEXT_MESSAGE_CHUNK":
        return this.#readText(event);
      case "TOOL_CALL_START":
        calls.start(event.toolCallId, event.toolCallName);
        return [];
      case "TOOL_CALL_ARGS":
        calls.append(event.toolCallId, event.delta);
        return [];
      case "TOOL_CALL_END":
        return calls.end(event.toolCallId);
      case "TOOL_CALL_CHUNK":
        return this.#readCallChunk(event);
      case "TOOL_CALL_RESULT":
        return calls.answer(event.toolCallId, event.content);
      case "STEP_FINISHED":
        // AG-UI's steps are a framework's nodes, so a model's step lasts until its calls are done.
        return calls.areAnswered ? [{ type: "step_end" }] : [];
      case "MESSAGES_SNAPSHOT": {
        const { events, text } = catchUp(calls, addedTo(this.#sent, event.messages));
        this.#snapshotText = text;
        return events;
      }
      case "RUN_FINISHED":
        return [...calls.endAll(), this.#ending(event.outcome?.type ?? "success")];
      case "RUN_ERROR":
        return [{ type: "error", message: `the backend reported an error: ${event.message}` }];
    }
  }

  #readText(event: Extract<AgUiEvent, { type: `TEXT_${string}` }>): BackendEvent[] {
    if (event.subagentRunId) return [];
    const id = event.messageId ?? this.#chunkedMessage;
    this.#chunkedMessage = id;
    if (event.role && event.role !== "assistant") this.#asides.add(id);
    if (event.type === "TEXT_MESSAGE_START" || !event.delta || this.#asides.has(id)) return [];
    return [{ type: "text", text: event.delta }];
  }

  #readCallChunk(chunk: Extract<AgUiEvent, { type: "TOOL_CALL_CHUNK" }>): BackendEvent[] {
    const lane = chunk.subagentRunId ?? "";
    const id = chunk.toolCallId ?? this.#chunkedCalls.get(lane);
    if (id === undefined) {
      throw new CountersignError("invalid_input", "the first TOOL_CALL_CHUNK has no toolCallId");
    }
    this.#chunkedCalls.set(lane, id);
    if (chunk.toolCallName) this.#calls.start(id, chunk.toolCallName);
    this.#calls.append(id, chunk.delta ?? "");
    return [];
  }

  #ending(outcome: string): BackendEvent {
    if (outcome === "success") return { type: "done", text: this.#snapshotText };
    const message = outcome === "interrupt" ? INTERRUPTED : "the backend did not complete its run";
    return { type: "error", message };
  }
}
