import {
  type AGUIEvent,
  EventType,
  type Message,
  type RunAgentInput,
  type ToolCall,
} from "@ag-ui/core";
import { type ApprovedCall, CallDeniedError, type Run } from "countersign/guard";
import { findOrder, refundOrder } from "../ai-sdk/orders.ts";
import { nextMessage } from "./scripted-model.ts";

type Input = { orderId: string; amount: number };

const tools = new Map<string, (input: Input) => unknown>([
  ["lookup_order", ({ orderId }) => findOrder(orderId)],
  ["refund_order", ({ orderId, amount }) => refundOrder(orderId, amount)],
]);

/** Asks the model, runs the calls that it makes, and repeats until it makes none. */
export async function runAgent(
  run: Run,
  { messages, resume = [] }: RunAgentInput,
  emit: (event: AGUIEvent) => void,
  signal: AbortSignal,
): Promise<void> {
  const offered = await run.discover([...tools.keys()]);

  async function resultOf(toolCallId: string, tool: string, json: string): Promise<string> {
    try {
      const execute = tools.get(tool);
      if (!execute) throw new Error(`there is no tool ${tool}`);
      const input: Input = JSON.parse(json);
      return JSON.stringify(await run.call({ tool, toolCallId, input, signal }, execute));
    } catch (error) {
      if (error instanceof CallDeniedError) return error.message;
      return JSON.stringify({ error: String(error) });
    }
  }

  async function answer({ id: toolCallId, function: called }: ToolCall): Promise<Message> {
    emit({ type: EventType.TOOL_CALL_START, toolCallId, toolCallName: called.name });
    emit({ type: EventType.TOOL_CALL_ARGS, toolCallId, delta: called.arguments });
    emit({ type: EventType.TOOL_CALL_END, toolCallId });
    const content = await resultOf(toolCallId, called.name, called.arguments);
    const messageId = crypto.randomUUID();
    emit({ type: EventType.TOOL_CALL_RESULT, messageId, toolCallId, content });
    return { id: messageId, role: "tool", toolCallId, content };
  }

  // The gateway sends `resume`, and no new message, once a deferred call is approved.
  for (const { payload } of resume) {
    const { callId: id, tool: name, input } = payload as ApprovedCall;
    const call: ToolCall = {
      id,
      type: "function",
      function: { name, arguments: JSON.stringify(input) },
    };
    messages.push(
      { id: crypto.randomUUID(), role: "assistant", toolCalls: [call] },
      await answer(call),
    );
  }

  while (!signal.aborted) {
    const message = nextMessage(messages, offered);
    const { id: messageId, content: delta, toolCalls = [] } = message;
    if (delta) emit({ type: EventType.TEXT_MESSAGE_CHUNK, messageId, delta });
    if (toolCalls.length === 0) return;
    messages.push(message, ...(await Promise.all(toolCalls.map(answer))));
  }
}
