import * as z from "zod";
import { idSchema, toolCallIdSchema } from "../protocol/parse.ts";
import type { BackendEvent } from "../runs/streamed.ts";
import { eventParser, jsonField, type ReplyReader, type StreamAdapter } from "./adapter.ts";

const iteration = z.number().optional();

// `tool_authorization` and `signal` are not listed: only the gateway can emit them.
const parseFrame = eventParser([
  z.object({ type: z.literal("text"), text: z.string(), iteration }),
  z.object({
    type: z.literal("tool_call"),
    tool: idSchema,
    toolCallId: toolCallIdSchema,
    input: jsonField,
    iteration,
  }),
  z.object({
    type: z.literal("tool_result"),
    tool: idSchema.optional(),
    toolCallId: toolCallIdSchema,
    output: jsonField,
    isError: z.boolean().default(false),
  }),
  z.object({ type: z.literal("done"), text: z.string().optional() }),
  z.object({ type: z.literal("error"), message: z.string().default("no reason was given") }),
]);

/** Countersign's own frames, for a backend with no framework's protocol. */
export const framesAdapter: StreamAdapter = {
  requestBody: ({ clientBody, threadId, message, messages, resume }) => ({
    ...clientBody,
    threadId,
    // Only the gateway may say that a call was approved, so a client's `resume` is dropped.
    resume: resume?.calls,
    message: resume ? undefined : message,
    messages,
  }),

  replyReader(): ReplyReader {
    let current: number | undefined;
    /** A new step begins where the backend's own `iteration` rises. */
    function stepEnd(next: number | undefined): BackendEvent[] {
      const rose = next !== undefined && current !== undefined && next > current;
      current = next ?? current;
      return rose ? [{ type: "step_end" }] : [];
    }
    return {
      isComplete: () => false,
      read(data: string): BackendEvent[] {
        const frame = parseFrame(data);
        if (!frame) return [];
        switch (frame.type) {
          case "text":
            return [...stepEnd(frame.iteration), frame];
          case "tool_call":
            return [...stepEnd(frame.iteration), { ...frame, rejected: false }];
          case "error":
            return [{ type: "error", message: `the backend reported an error: ${frame.message}` }];
          default:
            return [frame];
        }
      },
    };
  },
};
