import { randomUUID } from "node:crypto";
import { RunAgentInputSchema } from "@ag-ui/core/schemas";
import { convertToModelMessages } from "ai";
import type { Call } from "../../scenarios/subject.ts";

/** What a backend of one protocol streams, and how it reads a history. */
export interface StreamAdapter {
  protocol: string;
  begin(body): object[];
  step(calls: Call[]): object[];
  result(id: string, output: unknown): object;
  refusal(id: string, text: string): object;
  endStep(): object;
  end(body): (object | string)[];
  /** How many calls the model's prompt would hold, and its results as text. */
  history(body): Promise<{ calls: number; results: string[] }>;
}

export const AI_SDK: StreamAdapter = {
  protocol: "ai-sdk",
  begin: () => [{ type: "start" }],
  step: (calls) => [
    { type: "start-step" },
    ...calls.map(({ id: toolCallId, tool: toolName, input }) => {
      return { type: "tool-input-available", toolCallId, toolName, input };
    }),
  ],
  result: (toolCallId, output) => ({ type: "tool-output-available", toolCallId, output }),
  refusal: (toolCallId, errorText) => ({ type: "tool-output-error", toolCallId, errorText }),
  endStep: () => ({ type: "finish-step" }),
  end: () => [{ type: "finish" }, "[DONE]"],
  async history({ messages }) {
    const parts = (await convertToModelMessages(messages)).flatMap(({ content }) => content);
    return {
      calls: parts.filter(({ type }) => type === "tool-call").length,
      results: parts.filter(({ type }) => type === "tool-result").map(({ output }) => output.value),
    };
  },
};

function agUiResult(toolCallId: string, content: string) {
  return { type: "TOOL_CALL_RESULT", messageId: randomUUID(), toolCallId, content };
}

export const AG_UI: StreamAdapter = {
  protocol: "ag-ui",
  begin: ({ threadId, runId }) => [{ type: "RUN_STARTED", threadId, runId }],
  step: (calls) => [
    { type: "STEP_STARTED", stepName: "tools" },
    ...calls.flatMap(({ id: toolCallId, tool: toolCallName, input }) => [
      { type: "TOOL_CALL_START", toolCallId, toolCallName },
      { type: "TOOL_CALL_ARGS", toolCallId, delta: JSON.stringify(input) },
      { type: "TOOL_CALL_END", toolCallId },
    ]),
  ],
  result: (id, output) => agUiResult(id, JSON.stringify(output)),
  refusal: agUiResult,
  endStep: () => ({ type: "STEP_FINISHED", stepName: "tools" }),
  end: ({ threadId, runId }) => [{ type: "RUN_FINISHED", threadId, runId }],
  async history(body) {
    const { messages } = RunAgentInputSchema.parse(body);
    return {
      calls: messages.flatMap(({ toolCalls = [] }) => toolCalls).length,
      results: messages.filter(({ role }) => role === "tool").map(({ content }) => content),
    };
  },
};
