import { Agent, getAgentByName } from "agents";
import {
  convertToModelMessages,
  createUIMessageStreamResponse,
  isStepCount,
  streamText,
  tool,
  toUIMessageStream,
  type UIMessage,
} from "ai";
import { guard } from "countersign/ai-sdk";
import * as z from "zod";
import { scriptedModel } from "../ai-sdk/scripted-model.ts";

interface Env {
  ASSISTANT: DurableObjectNamespace<Assistant>;
  GATEWAY: Fetcher;
}

const ORDER_TOTAL = 1000;

/** One for each conversation. */
export class Assistant extends Agent<Env, { refunded: number }> {
  override initialState = { refunded: 0 };

  override async onRequest(request: Request): Promise<Response> {
    const { messages } = await request.json<{ messages: UIMessage[] }>();
    const refund_order = tool({
      inputSchema: z.object({ orderId: z.string(), amount: z.number() }),
      execute: async ({ orderId, amount }) => {
        this.setState({ refunded: this.state.refunded + amount });
        return { orderId, amount, remaining: ORDER_TOTAL - this.state.refunded };
      },
    });

    // Through a binding, the host of `url` is never looked up.
    const gateway = { url: "https://gateway.invalid", fetch: this.env.GATEWAY };
    const result = streamText({
      model: scriptedModel(),
      messages: await convertToModelMessages(messages),
      tools: await guard({ refund_order }, { agent: "assistant", request, ...gateway }),
      stopWhen: isStepCount(5),
    });
    return createUIMessageStreamResponse({ stream: toUIMessageStream({ stream: result.stream }) });
  }
}

export default {
  async fetch(request: Request, env: Env): Promise<Response> {
    if (request.method !== "POST") return new Response(null, { status: 405 });
    const { threadId } = await request.clone().json<{ threadId: string }>();
    return (await getAgentByName(env.ASSISTANT, threadId)).fetch(request);
  },
};
