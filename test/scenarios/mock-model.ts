/** Scripting and reading the AI SDK's mock model, which Mastra takes too. */
import type { Call, Report } from "./subject.ts";

export const toPart = ({ id, tool, input }: Call) => ({
  type: "tool-call",
  toolCallId: id,
  toolName: tool,
  input,
});

function reply(content: object[], unified: string) {
  const usage = { inputTokens: {}, outputTokens: {} };
  return { content, finishReason: { unified }, usage, warnings: [] };
}

export function scriptedReplies(steps: Call[][]) {
  const asSent = (call: Call) => ({ ...toPart(call), input: JSON.stringify(call.input) });
  return [
    ...steps.map((calls) => reply(calls.map(asSent), "tool-calls")),
    reply([{ type: "text", text: "Done." }], "stop"),
  ];
}

export function toldBy(model): Report {
  const { prompt, tools: offered = [] } = model.doGenerateCalls.at(-1);
  const results = prompt.flatMap((message) => (message.role === "tool" ? message.content : []));
  return {
    offered: offered.map(({ name }) => name),
    told: results.map(({ toolCallId, output: { type, value } }) => ({
      id: toolCallId,
      text: typeof value === "string" ? value : JSON.stringify(value),
      isError: type.startsWith("error"),
    })),
  };
}
