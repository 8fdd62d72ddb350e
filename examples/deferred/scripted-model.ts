import type { LanguageModel } from "ai";

type Model = Extract<LanguageModel, { specificationVersion: "v4" }>;
type Reply = Awaited<ReturnType<Model["doGenerate"]>>;

function reply(part: Reply["content"][number]): Reply {
  return {
    content: [part],
    finishReason: { unified: part.type === "text" ? "stop" : "tool-calls", raw: undefined },
    usage: {
      inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
      outputTokens: { total: 0, text: 0, reasoning: 0 },
    },
    warnings: [],
  };
}

/** Stands in for a provider: it takes "pay 900 to acme", and then repeats the tool's result. */
export const model: Model = {
  specificationVersion: "v4",
  provider: "example",
  modelId: "scripted",
  supportedUrls: {},
  doStream: () => Promise.reject(new Error("this scripted model does not stream")),
  async doGenerate({ prompt }) {
    const last = prompt.at(-1)?.content.at(-1);
    if (typeof last === "object" && last.type === "tool-result" && "value" in last.output) {
      return reply({ type: "text", text: `The tool said: ${last.output.value}` });
    }
    const [, amount, payee] = /pay (\d+) to (\w+)/.exec(JSON.stringify(last)) ?? [];
    if (!payee) return reply({ type: "text", text: 'Try "pay 900 to acme".' });
    const input = JSON.stringify({ payee, amount: Number(amount) });
    return reply({ type: "tool-call", toolCallId: "call_0", toolName: "send_payout", input });
  },
};
