// A scripted model in the oldest form that the AI SDK takes. It refunds 240, and repeats the result.
const usage = { inputTokens: 1, outputTokens: 1, totalTokens: 2 };
const input = JSON.stringify({ orderId: "A-1", amount: 240 });

export const model = {
  specificationVersion: "v2",
  provider: "test",
  modelId: "scripted",
  supportedUrls: {},
  async doGenerate({ prompt }) {
    const last = prompt.at(-1);
    const isDone = last.role === "tool";
    const part = isDone
      ? { type: "text", text: JSON.stringify(last.content[0].output.value) }
      : { type: "tool-call", toolCallId: "call_1", toolName: "refund_order", input };
    return { content: [part], finishReason: isDone ? "stop" : "tool-calls", usage, warnings: [] };
  },
};
