import * as z from "zod";
import { isJsonObject } from "../protocol/json.ts";
import { toolCallIdSchema } from "../protocol/parse.ts";
import { hasHistory, objectsIn } from "../protocol/transcript.ts";
import type { BackendEvent } from "../runs/streamed.ts";
import type { ReplyReader, StreamAdapter } from "./adapter.ts";
import { chunkPasser } from "./ai-sdk-chunks.ts";
import { closeHistory } from "./ai-sdk-history.ts";
import { toUiMessages } from "./ai-sdk-messages.ts";
import { eventParser, jsonField } from "./event-schema.ts";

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
  requestBody: ({ threadId, messages, clientBody = {} }) => ({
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
      : toUiMessages(messages),
  }),

  replyReader(verbatim = false): ReplyReader {
    const pass = chunkPasser();
    let finished = false;
    return {
      isComplete: () => finished,
      read(data: string): BackendEvent[] {
        if (data === END_OF_STREAM) return [{ type: "done" }];
        const chunk = parseChunk(data);
        // A route may merge several streams into one, so `finish` need not be the last chunk.
        if (chunk) finished = chunk.type === "finish";
        const events = chunk ? eventsOf(chunk) : [];
        return verbatim ? pass(JSON.parse(data), events) : events;
      },
    };
  },
};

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
