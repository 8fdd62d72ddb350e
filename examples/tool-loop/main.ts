import { attach, CallDeniedError } from "countersign/guard";
import { askModel, type Input, type Message } from "./scripted-model.ts";

const [token = "", threadId = "demo"] = process.argv.slice(2);

const tools = new Map([
  ["refund_order", ({ orderId, amount }: Input) => `Refunded ${amount} on ${orderId}.`],
]);

const run = await attach({ agent: "assistant", token, threadId });
try {
  // Offer the model only the tools that this user may call.
  const offered = await run.discover([...tools.keys()]);
  const messages: Message[] = [{ role: "user", content: "Refund 240 on A-1." }];

  let reply = await askModel(messages, offered);
  while (reply.calls.length > 0) {
    messages.push(reply);
    for (const { tool, toolCallId, input } of reply.calls) {
      messages.push({ role: "tool", toolCallId, content: await resultOf(tool, toolCallId, input) });
    }
    reply = await askModel(messages, offered);
  }
  console.log(reply.content);
} finally {
  await run.end();
}

async function resultOf(tool: string, toolCallId: string, input: Input): Promise<string> {
  const execute = tools.get(tool);
  if (!execute) return JSON.stringify({ error: `there is no tool ${tool}` });
  try {
    // Waits for any approval, then executes once with the input that was released.
    const output = await run.call({ tool, toolCallId, input }, execute);
    return typeof output === "string" ? output : JSON.stringify(output);
  } catch (error) {
    if (error instanceof CallDeniedError) return error.message; // {"authorized":false,"reason":…}
    throw error;
  }
}
