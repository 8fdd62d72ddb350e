import { createServer } from "node:http";
import {
  generateText,
  isStepCount,
  pipeUIMessageStreamToResponse,
  streamText,
  tool,
  toUIMessageStream,
} from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { attach, guard, type Run, relayed } from "countersign/ai-sdk";
import { afterAll, beforeAll, beforeEach, expect, test, vi } from "vitest";
import * as z from "zod";
import { scriptedModel } from "../../examples/ai-sdk/scripted-model.ts";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat, shopBundle } from "../support/shop.ts";

const inputSchema = z.object({ orderId: z.string(), amount: z.number() });
const refund = vi.fn((input: object) => ({ ...input, remaining: 0 }));

/** The outer agent's `lookup_order` hands a refund to a nested agent. */
function outerTools(run: Run, delegate: string, amount: number) {
  const lookup_order = tool({
    inputSchema: z.object({ orderId: z.string() }),
    async execute({ orderId }, { abortSignal }) {
      await using child = await run.child(delegate);
      const subTools = { refund_order: tool({ inputSchema, execute: refund }) };
      const model = modelCalling({ orderId, amount });
      const tools = await guard(subTools, { run: child });
      return (
        await generateText({ model, prompt: "go", tools, abortSignal, stopWhen: isStepCount(2) })
      ).text;
    },
  });
  return guard({ lookup_order }, { run });
}

function modelCalling(input: object) {
  const rest = { usage: { inputTokens: {}, outputTokens: {} }, warnings: [] };
  const call = {
    type: "tool-call",
    toolCallId: "call_0",
    toolName: "refund_order",
    input: JSON.stringify(input),
  };
  return new MockLanguageModelV4({
    doGenerate: [
      { ...rest, content: [call], finishReason: { unified: "tool-calls" } },
      { ...rest, content: [{ type: "text", text: "Done." }], finishReason: { unified: "stop" } },
    ],
  });
}

const turnWith = (tools) =>
  streamText({
    model: scriptedModel(null),
    prompt: "look up A-1",
    tools,
    stopWhen: isStepCount(2),
  });

const backend = createServer(async (request, response) => {
  const run = relayed({ agent: "assistant", request, url: gateway.url });
  const { stream } = turnWith(await outerTools(run, "gated", 1));
  await pipeUIMessageStreamToResponse({ response, stream: toUIMessageStream({ stream }) });
});

let gateway: Gateway;
beforeAll(async () => {
  const url = loopbackUrl(await listen(backend));
  const declared = { name: "refund_order", effect: "external-write" };
  const bundle = shopBundle({
    assistant: { backend: { url, protocol: "ai-sdk" }, delegates: ["gated", "free"] },
    gated: { tools: [{ ...declared, authorize: true }] },
    free: { tools: [declared] },
    stranger: {},
  });
  gateway = await startGateway({ bundle });
});
beforeEach(() => void refund.mockClear());
afterAll(() => Promise.all([gateway?.stop(), close(backend)]));

async function openRun() {
  const chat = await newChat(gateway);
  const socket = await chat.socket();
  return { socket, run: await attach({ ...chat, url: gateway.url, key: gateway.backendKey }) };
}

test.for([true, false])(
  "a relayed backend's delegate asks the person about a call that its parent would not (allow: %s)",
  async (allow) => {
    const socket = await (await newChat(gateway)).socket();
    socket.send({ type: "message", text: "go" });

    const question = await socket.next("tool_authorization");
    expect(question).toMatchObject({ agent: "gated", tool: "refund_order", input: { amount: 1 } });
    expect(refund).not.toHaveBeenCalled();
    socket.send({ type: "answer", authorizationId: question.authorizationId, allow });
    await socket.next((frame) => frame.type === "done" && !frame.agent);

    expect(refund).toHaveBeenCalledTimes(allow ? 1 : 0);
    expect(socket.frames.filter(({ type }) => type === "tool_result")).toMatchObject([
      { agent: "gated", tool: "refund_order", isError: !allow },
      { tool: "lookup_order", output: "Done." },
    ]);
  },
);

test("a delegate inherits no gate, and its run ends with the tool that opened it", async () => {
  const { run, socket } = await openRun();

  await turnWith(await outerTools(run, "free", 240)).consumeStream();

  expect(refund).toHaveBeenCalledOnce();
  expect(await socket.next("done")).toMatchObject({ agent: "free", rootRunId: run.id });
  expect(socket.frames.map(({ type }) => type)).not.toContain("tool_authorization");
});

test("ending the parent denies its child's waiting call", async () => {
  const { run, socket } = await openRun();
  const child = await run.child("gated");
  await child.discover(["refund_order"]);

  const call = child.call({ tool: "refund_order", toolCallId: "call_0", input: {} }, refund);
  const denied = expect(call).rejects.toMatchObject({ code: "run_ended" });
  await socket.next("tool_authorization");
  await run.end();

  await denied;
  expect(refund).not.toHaveBeenCalled();
});

test("an agent that is no delegate is refused, with the setting to change", async () => {
  const { run } = await openRun();
  await expect(run.child("stranger")).rejects.toMatchObject({
    code: "forbidden",
    message: expect.stringContaining("agents.assistant.delegates"),
  });
});
