import type { Json, JsonObject } from "../protocol/json.ts";
import { asText } from "../protocol/json.ts";
import type { ApprovedCall } from "../protocol/runs.ts";
import type { ToolMessage, TranscriptMessage } from "../protocol/transcript.ts";

export interface UiMessage {
  id: string;
  role: "user" | "assistant";
  parts: JsonObject[];
}

/** The transcript as the AI SDK's `UIMessage`s: one from the user and one from each run. */
export function toUiMessages(transcript: TranscriptMessage[]): UiMessage[] {
  const messages: UiMessage[] = [];
  const replies = new Map<string, { parts: JsonObject[]; iteration: number }>();
  for (const message of transcript) {
    const { runId, iteration } = message;
    if (message.role === "user") {
      const parts = [{ type: "text", text: message.text }];
      messages.push({ id: `${runId}-user`, role: "user", parts });
      continue;
    }
    // An attached run may have a call open beside this run; a provider would refuse it.
    if (message.role === "tool" && message.output === undefined) continue;

    let reply = replies.get(runId);
    if (!reply) {
      reply = { parts: [], iteration: 0 };
      replies.set(runId, reply);
      messages.push({ id: runId, role: "assistant", parts: reply.parts });
    }
    if (iteration > reply.iteration) reply.parts.push({ type: "step-start" });
    reply.iteration = Math.max(reply.iteration, iteration);
    reply.parts.push(
      message.role === "tool" ? toolPart(message) : { type: "text", text: message.text },
    );
  }
  return messages;
}

/** The SDK executes the calls of a last message like this one, and then lets the model carry on. */
export function approvedMessage(runId: string, calls: ApprovedCall[]): UiMessage {
  const parts = calls.map(({ callId, tool, toolCallId, input }) => ({
    type: `tool-${tool}`,
    toolCallId,
    input,
    state: "approval-responded",
    approval: { id: callId, approved: true },
  }));
  return { id: runId, role: "assistant", parts: [{ type: "step-start" }, ...parts] };
}

function toolPart({ tool, toolCallId, input, output = null, isError }: ToolMessage): JsonObject {
  return { type: `tool-${tool}`, toolCallId, input, ...resultFields(output, isError) };
}

export function resultFields(output: Json, isError: boolean | undefined): JsonObject {
  if (!isError) return { state: "output-available", output };
  const errorText = asText(output);
  return { state: "output-error", errorText };
}
