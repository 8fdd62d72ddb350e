export type Input = { orderId: string; amount: number };
type Call = { tool: string; toolCallId: string; input: Input };
type Reply = { role: "assistant"; content: string; calls: Call[] };

export type Message =
  Reply | { role: "user"; content: string } | { role: "tool"; toolCallId: string; content: string };

/** Stands in for a provider's API: it asks for one refund, then repeats the result. */
export async function askModel(messages: Message[], tools: string[]): Promise<Reply> {
  const last = messages.at(-1);
  if (last?.role === "tool") {
    return { role: "assistant", content: `The tool said: ${last.content}`, calls: [] };
  }
  if (!tools.includes("refund_order")) {
    return { role: "assistant", content: "I cannot issue refunds.", calls: [] };
  }
  const input = { orderId: "A-1", amount: 240 };
  const call = { tool: "refund_order", toolCallId: "call_1", input };
  return { role: "assistant", content: "", calls: [call] };
}
