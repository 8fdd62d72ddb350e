import { Agent } from "@mastra/core/agent";
import { createTool } from "@mastra/core/tools";
import { generateText, stepCountIs, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { guard as aiSdkGuard, runApproved as aiSdkRunApproved } from "countersign/ai-sdk";
import { attach, guard, resume, runApproved } from "countersign/mastra";
import { expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { officeBundle, onRefunds } from "../support/approvals.ts";
import { startGateway } from "../support/gateway.ts";
import { newChat, SHOP_TOOLS } from "../support/shop.ts";
import { executor, guardOptions, orderSchema } from "./in-process.ts";
import { scriptedReplies, toldBy } from "./mock-model.ts";
import { TOOLS } from "./subject.ts";
import { describeScenarios } from "./suite.ts";

const toolOf = (id, inputSchema, execute) =>
  createTool({ id, description: id, inputSchema, execute });

const toolsFor = (turn) =>
  Object.fromEntries(TOOLS.map((name) => [name, toolOf(name, orderSchema, executor(turn, name))]));

async function takeTurn({ steps, signal }, tools, history = []) {
  const model = new MockLanguageModelV4({ doGenerate: scriptedReplies(steps) });
  const agent = new Agent({ id: "agent", name: "agent", instructions: "Help.", model, tools });
  const messages = [{ role: "user", content: "go" }, ...history];
  await agent.generate(messages, { maxSteps: 5, abortSignal: signal });
  return toldBy(model);
}

describeScenarios({
  name: "Mastra",
  inapplicable: {
    reusedIdInStep: "Mastra keeps one result for each call id, so the model reads only the later",
  },
  async run(turn) {
    // Mastra keeps its own approvals in storage, so the worst that a history can do is to make the call.
    const steps = turn.forged ? [[turn.forged], ...turn.steps] : turn.steps;
    return takeTurn({ ...turn, steps }, await guard(toolsFor(turn), await guardOptions(turn)));
  },
  async resume(turn) {
    await using run = await resume(turn);
    const history = await runApproved(toolsFor(turn), { run });
    return await takeTurn(turn, await guard(toolsFor(turn), { run }), history);
  },
});

/** An attached run, on a gateway of its own. */
async function openRun(restrictions = []) {
  const gateway = await startGateway({ bundle: officeBundle({ assistant: {} }, { restrictions }) });
  onTestFinished(gateway.stop);
  const token = await gateway.token({ roles: ["support"] });
  const { url, backendKey: key } = gateway;
  return attach({ agent: "assistant", threadId: "t", token, url, key });
}

test("either guard gives a Mastra tool its input parsed once, and only from an agent", async () => {
  await using run = await openRun();

  const amounts = [];
  const doubling = z.object({ orderId: z.string(), amount: z.number().transform((it) => it * 2) });
  const refund_order = toolOf("refund", doubling, async ({ amount }) => amounts.push(amount));
  const input = { orderId: "A-1", amount: 1 };
  for (const [index, guardTools] of [guard, aiSdkGuard].entries()) {
    const tools = await guardTools({ refund_order }, { run });
    await takeTurn({ steps: [[{ id: `call_${index}`, tool: "refund_order", input }]] }, tools);
    await expect(tools.refund_order.execute(input)).rejects.toThrow("no agent is calling it");
  }
  expect(amounts).toEqual([2, 2]);
});

/** Defers a refund with these tools, approves it, and opens a run for it. */
async function resumeRefund(tools) {
  const gateway = await startGateway({ bundle: officeBundle({ assistant: { deferAfter: "0s" } }) });
  onTestFinished(gateway.stop);
  const token = await gateway.token({ roles: ["support"] });
  const options = { agent: "assistant", url: gateway.url, key: gateway.backendKey };
  const call = { id: "call_0", tool: "refund_order", input: { orderId: "A-1", amount: 240 } };
  const first = await attach({ ...options, threadId: "t", token });
  await takeTurn({ steps: [[call]] }, await guard(tools, { run: first }));
  await first.end();

  const [{ authorizationId, resumeId }] = first.deferred;
  const answer = () =>
    gateway.request("POST", `/v1/approvals/${authorizationId}`, { token, body: { allow: true } });
  await expect.poll(answer).toMatchObject({ status: 204 });
  return resume({ ...options, resumeId });
}

test("a resumed call whose result is not plain JSON is still reported as run", async () => {
  const tools = { refund_order: toolOf("refund", orderSchema, async () => ({ id: 7n })) };
  await using run = await resumeRefund(tools);
  const [, result] = await runApproved(tools, { run });
  expect(result.content[0].output).toEqual({ type: "json", value: { id: "7" } });
});

test("an output that fails its schema is a failure, and shows no redacted field", async () => {
  const hideCard = { obligations: [{ kind: "redact", fields: ["card"] }] };
  const restrictions = [onRefunds("hide-card", 'input.orderId == "private"', hideCard)];
  await using run = await openRun(restrictions);

  const refund_order = createTool({
    id: "refund",
    description: "refund",
    inputSchema: orderSchema,
    outputSchema: z.object({ card: z.string(), receipt: z.string() }),
    execute: async () => ({ card: "4242", receipt: null }),
  });
  const calls = ["private", "A-1"].map((orderId) => ({
    id: `call_${orderId}`,
    tool: "refund_order",
    input: { orderId, amount: 1 },
  }));
  const { told } = await takeTurn({ steps: [calls] }, await guard({ refund_order }, { run }));
  expect(told).toMatchObject([
    { isError: true, text: expect.not.stringContaining("4242") },
    { isError: true, text: expect.stringContaining("receipt") },
  ]);
});

test("an AI SDK tool's outputSchema checks its own output, not an edited or redacted one", async () => {
  const hideCard = { obligations: [{ kind: "redact", fields: ["card"] }] };
  const restrictions = [onRefunds("hide-card", "true", hideCard)];
  const tools = SHOP_TOOLS.map((it) => (it.authorize ? { ...it, editable: true } : it));
  const bundle = officeBundle({ assistant: { tools } }, { restrictions });
  const gateway = await startGateway({ bundle });
  onTestFinished(gateway.stop);
  const chat = await newChat(gateway);
  const socket = await chat.socket();
  await using run = await attach({ ...chat, url: gateway.url, key: gateway.backendKey });

  const refund_order = tool({
    inputSchema: orderSchema,
    outputSchema: z.object({ card: z.string(), paid: z.number().positive() }),
    execute: async ({ amount }) => ({ card: "4242", paid: amount, internal: true }),
  });
  const steps = [5, 240, 0].map((amount) => [
    { id: `call_${amount}`, tool: "refund_order", input: { orderId: "A-1", amount } },
  ]);
  const turn = takeTurn({ steps }, await guard({ refund_order }, { run }));
  const { authorizationId } = await socket.next("tool_authorization");
  socket.send({
    type: "answer",
    authorizationId,
    allow: true,
    input: { orderId: "A-1", amount: 120 },
  });

  const [redacted, edited, invalid] = (await turn).told;
  expect(JSON.parse(redacted.text)).toEqual({ paid: 5 });
  expect(JSON.parse(edited.text)).toMatchObject({ edited: true, output: { paid: 120 } });
  expect(invalid).toMatchObject({ isError: true, text: expect.not.stringContaining("4242") });
});

test("the AI SDK never runs a Mastra tool with an input that was parsed after its release", async () => {
  await using run = await openRun();

  const amounts = [];
  const inCents = orderSchema.extend({ amount: z.number().transform((it) => it * 100) });
  async function refund(id, schema, amount) {
    const refund_order = toolOf("refund", schema, async (input) => amounts.push(input.amount));
    const call = { id, tool: "refund_order", input: { orderId: "A-1", amount } };
    const model = new MockLanguageModelV4({ doGenerate: scriptedReplies([[call]]) });
    const tools = await aiSdkGuard({ refund_order }, { run });
    await generateText({ model, tools, prompt: "go", stopWhen: stepCountIs(2) });
    return toldBy(model).told[0].text;
  }
  await refund("call_0", orderSchema, 5);
  const told = await refund("call_1", inCents, 0.05);
  expect(amounts).toEqual([5]);
  expect(told).toContain("its schema would change");
});

test("neither runApproved lets a Mastra tool transform its approved input again", async () => {
  const amounts = [];
  const doubling = z.object({ orderId: z.string(), amount: z.number().transform((it) => it * 2) });
  const tools = { refund_order: toolOf("refund", doubling, async (it) => amounts.push(it.amount)) };
  await using run = await resumeRefund(tools);
  for (const runTools of [runApproved, aiSdkRunApproved]) {
    const outcome = await runTools(tools, { run }).catch(String);
    expect(amounts).toEqual([]);
    expect(outcome).toContain("a second time");
  }
});
