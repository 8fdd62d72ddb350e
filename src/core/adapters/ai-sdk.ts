import * as z from "zod";
import { isJsonObject, type JsonObject } from "../protocol/json.ts";
import { toolCallIdSchema } from "../protocol/parse.ts";
import type { ApprovedCall } from "../protocol/runs.ts";
import { hasHistory, objectsIn } from "../protocol/transcript.ts";
import type { BackendEvent } from "../runs/streamed.ts";
import {
  eventParser,
  jsonField,
  type Prompt,
  type ReplyReader,
  type StreamAdapter,
} from "./adapter.ts";
import { closeHistory } from "./ai-sdk-history.ts";
import { approvedMessage, toUiMessages } from "./ai-sdk-messages.ts";

/** An allowlist, so that a backend can never forge an approval request or an answer. */
const PASSED = new Set([
  "start",
  "finish",
  "message-metadata",
  "start-step",
  "finish-step",
  "reset-step",
  "text-start",
  "text-end",
  "reasoning-start",
  "reasoning-delta",
  "reasoning-end",
  "reasoning-file",
  "file",
  "source-url",
  "source-document",
  "custom",
  "steering-message",
]);
const DATA_FIELDS = new Set(["type", "id", "data", "transient"]);

/**
 * Adds to the events of one chunk whatever else the chunk says, for a standard client. Text, inputs and
 * results travel in their own frames alone, so that `emit` and redaction hold.
 */
function chunkPasser(): (chunk: JsonObject, events: BackendEvent[]) => BackendEvent[] {
  let textId: unknown;
  return (chunk, events) => {
    const type = String(chunk.type);
    switch (type) {
      case "text-delta": {
        const saysMore = chunk.id !== textId || chunk.providerMetadata !== undefined;
        textId = chunk.id;
        return saysMore ? [{ type: "chunk", chunk: { ...chunk, delta: "" } }, ...events] : events;
      }
      case "tool-input-start":
      case "tool-input-delta":
      case "tool-input-available":
      case "tool-input-error": {
        const { input: _, ...rest } = chunk;
        return [...events, { type: "chunk", chunk: rest, about: "tool_call" }];
      }
      case "tool-output-available":
      case "tool-output-error": {
        if (chunk.preliminary) return [{ type: "preliminary", chunk }];
        const { output: _output, errorText: _errorText, ...rest } = chunk;
        const saysMore = Object.keys(rest).some((key) => key !== "type" && key !== "toolCallId");
        return saysMore
          ? [{ type: "chunk", chunk: rest, about: "tool_result" }, ...events]
          : events;
      }
      default:
        if (type === "text-start") textId = chunk.id;
        if (type.startsWith("data-")) return [{ type: "chunk", chunk: dataFieldsOf(chunk) }];
        return PASSED.has(type) ? [{ type: "chunk", chunk }, ...events] : events;
    }
  };
}

/** The SDK makes the whole chunk a part, so other fields could make it look like a pending call. */
function dataFieldsOf(chunk: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(chunk).filter(([key]) => DATA_FIELDS.has(key)));
}

const END_OF_STREAM = "[DONE]";
const toolCall = { toolCallId: toolCallIdSchema, toolName: z.string(), input: jsonField };

const parseChunk = eventParser([
  z.object({ type: z.literal("text-delta"), delta: z.string() }),
  z.object({ type: z.literal("tool-input-available"), ...toolCall }),
  z.object({ type: z.literal("tool-input-error"), ...toolCall }),
  z.object({
    type: z.literal("tool-output-available"),
    toolCallId: toolCallIdSchema,
    output: jsonField,
    preliminary: z.boolean().optional(),
  }),
  z.object({
    type: z.literal("tool-output-error"),
    toolCallId: toolCallIdSchema,
    errorText: z.string(),
  }),
  z.object({ type: z.literal("finish-step") }),
  z.object({ type: z.literal("finish") }),
  z.object({ type: z.literal("abort") }),
  z.object({ type: z.literal("error"), errorText: z.string() }),
]);

/** The AI SDK's UI message stream, as its `useChat` would ask for and read it. */
export const aiSdkAdapter: StreamAdapter = {
  requestBody: ({ threadId, messages, clientBody = {}, resume }) => ({
    trigger: "submit-message",
    ...clientBody,
    // A route that keeps the history itself is sent the newest message under this name.
    ...(isJsonObject(clientBody.message) && {
      message: closeHistory([clientBody.message], messages)[0],
    }),
    id: threadId,
    threadId,
    messages: hasHistory(clientBody)
      ? closeHistory(objectsIn(clientBody.messages), messages)
      : toUiMessages(messages).concat(resume ? approvedMessage(resume.runId, resumed(resume)) : []),
  }),

  replyReader(verbatim: boolean, { resume }: Prompt): ReplyReader {
    const pass = chunkPasser();
    const withCalls = callAdder(resume ? resumed(resume) : []);
    let finished = false;
    return {
      isComplete: () => finished,
      read(data: string): BackendEvent[] {
        if (data === END_OF_STREAM) return [{ type: "done" }];
        const chunk = parseChunk(data);
        // A route may merge several streams into one, so `finish` need not be the last chunk.
        if (chunk) finished = chunk.type === "finish";
        const events = chunk ? eventsOf(chunk).flatMap(withCalls) : [];
        return verbatim ? pass(JSON.parse(data), events) : events;
      },
    };
  },
};

/** The history keeps each call's pending result, and a provider refuses an id that comes twice. */
function resumed({ runId, calls }: NonNullable<Prompt["resume"]>): ApprovedCall[] {
  return calls.map((call, index) => ({ ...call, toolCallId: `${runId}_${index}` }));
}

/** The stream has only the result of a resumed call, so the call is put in front of that. */
function callAdder(calls: ApprovedCall[]): (event: BackendEvent) => BackendEvent[] {
  const unseen = new Map(calls.map((call) => [call.toolCallId, call]));
  return (event) => {
    const call = event.type === "tool_result" ? unseen.get(event.toolCallId) : undefined;
    if (!call) return [event];
    const { tool, toolCallId, input } = call;
    unseen.delete(toolCallId);
    const called: BackendEvent = { type: "tool_call", tool, toolCallId, input, rejected: false };
    return unseen.size > 0 ? [called, event] : [called, event, { type: "step_end" }];
  };
}

function eventsOf(chunk: NonNullable<ReturnType<typeof parseChunk>>): BackendEvent[] {
  switch (chunk.type) {
    case "text-delta":
      return [{ type: "text", text: chunk.delta }];
    case "tool-input-available":
    case "tool-input-error": {
      const { toolName: tool, toolCallId, input } = chunk;
      const rejected = chunk.type === "tool-input-error";
      return [{ type: "tool_call", tool, toolCallId, input, rejected }];
    }
    case "tool-output-available": {
      const { toolCallId, output, preliminary } = chunk;
      return preliminary ? [] : [{ type: "tool_result", toolCallId, output, isError: false }];
    }
    case "tool-output-error": {
      const { toolCallId, errorText } = chunk;
      return [{ type: "tool_result", toolCallId, output: errorText, isError: true }];
    }
    case "finish-step":
      return [{ type: "step_end" }];
    case "finish":
      return [];
    case "abort":
      return [{ type: "error", message: "the backend aborted its reply" }];
    case "error":
      return [{ type: "error", message: `the backend reported an error: ${chunk.errorText}` }];
  }
}
