import { tool as langChainTool } from "@langchain/core/tools";
import { createTool } from "@mastra/core/tools";
import { tool as agentsTool } from "@openai/agents-core";
import { generateText, isStepCount, streamText, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { attach, guard, resume, runApproved } from "countersign/ai-sdk";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import * as z from "zod";
import { scriptedModel } from "../../examples/ai-sdk/scripted-model.ts";
import { deniedOutput, toolOutputsIn } from "../support/example-backend.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { openSocket } from "../support/socket.ts";

const bundle = `
version: 1
agents:
  assistant:
    attach: { secret: BACKEND_KEY }
    tools:
      - { name: refund_order, effect: external-write, authorize: "input.amount > 10.0" }
      - { name: pick_date, effect: read, runsAt: client }
      - { name: delete_customer, effect: destructive }
  patient:
    attach: { secret: BACKEND_KEY }
    deferAfter: 0s
    tools: [{ name: refund_order, effect: external-write, authorize: true }]
defaultAgent: assistant
defaultRoles: [support]
roles:
  support:
    permissions:
      - { action: open, resourceType: conversation }
      - { action: execute, resourceType: tool, ids: [refund_order, pick_date] }
`;

const inputSchema = z.object({ orderId: z.string(), amount: z.number() });

let gateway: Gateway;
beforeAll(async () => {
  gateway = await startGateway({ bundle });
});
afterAll(() => gateway?.stop());

async function openRun() {
  const conversation = { token: await gateway.token(), threadId: crypto.randomUUID() };
  const socket = await openSocket(gateway, conversation);
  const { url, backendKey: key } = gateway;
  const run = await attach({ agent: "assistant", url, key, ...conversation });
  async function answerNext(allow: boolean) {
    const question = await socket.next("tool_authorization");
    socket.send({ type: "answer", authorizationId: question.authorizationId, allow });
    return question;
  }
  return { run, socket, answerNext };
}

/** Streams one turn of the scripted model to its end. */
async function streamTurn(prompt: string, tools, abortSignal?: AbortSignal) {
  const model = new MockLanguageModelV4({ doStream: scriptedModel(null).doStream });
  const { stream } = streamText({ model, prompt, tools, abortSignal, stopWhen: isStepCount(3) });
  const parts = await Array.fromAsync(stream);
  return {
    results: parts.filter((part) => part.type === "tool-result"),
    toldToModel: toolOutputsIn(model.doStreamCalls.at(-1)?.prompt),
  };
}

/** A model that calls one tool, whether or not it was offered, and then stops. */
function modelCalling(toolName: string, input: object) {
  const rest = { usage: { inputTokens: {}, outputTokens: {} }, warnings: [] };
  const call = { type: "tool-call", toolCallId: "call_0", toolName, input: JSON.stringify(input) };
  return new MockLanguageModelV4({
    doGenerate: [
      { ...rest, content: [call], finishReason: { unified: "tool-calls" } },
      { ...rest, content: [{ type: "text", text: "Done." }], finishReason: { unified: "stop" } },
    ],
  });
}

test("hidden and undeclared tools are dropped, and a tool with no execute is left as it is", async () => {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  const { run } = await openRun();
  const execute = vi.fn();
  const tools = {
    refund_order: tool({ description: "Refund.", inputSchema, needsApproval: true, execute }),
    pick_date: tool({ inputSchema }),
    delete_customer: tool({ inputSchema, execute }),
    send_fax: tool({ inputSchema, execute }),
  };

  await guard(tools, { run });
  const guarded = await guard(tools, { run });

  expect(Object.keys(guarded)).toEqual(["refund_order", "pick_date"]);
  expect(guarded.pick_date).toBe(tools.pick_date);
  expect(guarded.refund_order).toMatchObject({ description: "Refund.", needsApproval: true });
  expect(tools.refund_order.execute).toBe(execute);
  expect(warn.mock.calls).toEqual([[expect.stringMatching(/send_fax.*agents\.assistant\.tools/)]]);
  warn.mockRestore();
});

test("a model that calls a hidden tool anyway does not run it", async () => {
  const { run } = await openRun();
  const execute = vi.fn();
  const model = modelCalling("delete_customer", {});
  const tools = await guard(
    { delete_customer: tool({ inputSchema: z.object({}), execute }) },
    { run },
  );

  await generateText({ model, prompt: "go", tools, stopWhen: isStepCount(2) });

  expect(execute).not.toHaveBeenCalled();
  expect(toolOutputsIn(model.doGenerateCalls[1].prompt)).toMatchObject([{ type: "error-text" }]);
});

test("generateText gives the model a denial's bare JSON, and carries on", async () => {
  const { run, answerNext } = await openRun();
  const execute = vi.fn();
  const model = modelCalling("refund_order", { orderId: "A-1", amount: 240 });
  const tools = await guard({ refund_order: tool({ inputSchema, execute }) }, { run });

  const turn = generateText({ model, prompt: "go", tools, stopWhen: isStepCount(2) });
  await answerNext(false);

  expect((await turn).text).toBe("Done.");
  expect(toolOutputsIn(model.doGenerateCalls[1].prompt)).toEqual([
    deniedOutput("a person denied this call"),
  ]);
  expect(execute).not.toHaveBeenCalled();
});

test("the person approves the input after the schema's defaults and transforms, and it runs", async () => {
  const { run, answerNext } = await openRun();
  const execute = vi.fn(() => "ok");
  const transforming = inputSchema.extend({
    amount: z.number().transform((dollars) => dollars * 100),
    on: z.iso
      .date()
      .default("1970-01-01")
      .transform((day) => new Date(day)),
  });
  const tools = await guard(
    { refund_order: tool({ inputSchema: transforming, execute }) },
    { run },
  );

  const turn = streamTurn("refund 5 on A-1", tools);
  const { input } = await answerNext(true);
  const { results } = await turn;

  expect(input).toEqual({ orderId: "A-1", amount: 500, on: "1970-01-01T00:00:00.000Z" });
  expect(execute.mock.calls).toEqual([
    [{ orderId: "A-1", amount: 500, on: new Date(0) }, expect.anything()],
  ]);
  expect(results.map((result) => result.preliminary)).toEqual([undefined]);
});

async function* refundSlowly() {
  yield "started";
  yield "finished";
}

test("a streaming tool streams once it is allowed, and its last value is its result", async () => {
  const { run, socket, answerNext } = await openRun();
  const tools = await guard(
    { refund_order: tool({ inputSchema, execute: refundSlowly }) },
    { run },
  );

  const turn = streamTurn("refund 240 on A-1", tools);
  await answerNext(true);
  const { results, toldToModel } = await turn;

  const preliminary = results.filter((result) => result.preliminary);
  expect(preliminary.map((result) => result.output)).toEqual(["started", "finished"]);
  expect(toldToModel).toEqual([{ type: "text", value: "finished" }]);
  expect(await socket.next("tool_result")).toMatchObject({ output: "finished", isError: false });
});

test("a streaming tool that is denied yields nothing", async () => {
  const { run, answerNext } = await openRun();
  const tools = await guard(
    { refund_order: tool({ inputSchema, execute: refundSlowly }) },
    { run },
  );

  const turn = streamTurn("refund 240 on A-1", tools);
  await answerNext(false);

  expect(await turn).toEqual({
    results: [],
    toldToModel: [deniedOutput("a person denied this call")],
  });
});

test("a plain function that returns a stream gives the model its last value", async () => {
  const { run } = await openRun();
  const execute = () => refundSlowly();
  const tools = await guard({ refund_order: tool({ inputSchema, execute }) }, { run });

  const { toldToModel } = await streamTurn("refund 5 on A-1", tools);

  expect(toldToModel).toEqual([{ type: "text", value: "finished" }]);
});

test("aborting streamText withdraws the approval request, and a late Allow runs nothing", async () => {
  const { run, socket } = await openRun();
  const execute = vi.fn();
  const abort = new AbortController();
  const tools = await guard({ refund_order: tool({ inputSchema, execute }) }, { run });

  const turn = streamTurn("refund 240 on A-1", tools, abort.signal);
  const { authorizationId } = await socket.next("tool_authorization");
  abort.abort();
  expect(await socket.next("signal")).toMatchObject({ allowed: false, code: "run_ended" });
  socket.send({ type: "answer", authorizationId, allow: true });

  expect(await socket.next("error")).toMatchObject({ code: "conflict" });
  await turn;
  expect(execute).not.toHaveBeenCalled();
});

test("runApproved throws if a failure leaves the call approved, so that its caller tries again", async () => {
  const options = { agent: "patient", url: gateway.url, key: gateway.backendKey };
  const token = await gateway.token();
  const execute = vi.fn(() => "refunded");
  const tools = { refund_order: tool({ inputSchema, execute }) };
  const facts = { refund_order: vi.fn(async () => ({ total: 300 })) };
  await using first = await attach({ ...options, token, threadId: "deferring" });
  await streamTurn("refund 240 on A-1", await guard(tools, { run: first, facts }));
  const [{ authorizationId, resumeId }] = first.deferred;
  const body = { allow: true };
  await gateway.request("POST", `/v1/approvals/${authorizationId}`, { token, body });

  await using run = await resume({ ...options, resumeId });
  await using slower = await resume({ ...options, resumeId });
  facts.refund_order.mockRejectedValueOnce(new Error("the database is down"));
  await expect(runApproved(tools, { run, facts })).rejects.toMatchObject({
    code: "unavailable",
    message: expect.stringContaining("is still approved"),
  });
  expect(JSON.stringify(await runApproved(tools, { run, facts }))).toContain("refunded");
  expect(JSON.stringify(await runApproved(tools, { run: slower, facts }))).toContain("already");
  expect(execute).toHaveBeenCalledOnce();
});

test.for([
  ["ai-sdk", (execute) => ({ refund_order: tool({ inputSchema, execute }) })],
  [
    "mastra",
    (execute) => ({
      refund_order: createTool({ id: "refund", description: "", inputSchema, execute }),
    }),
  ],
  [
    "langchain",
    (execute) => [langChainTool(execute, { name: "refund_order", schema: inputSchema })],
  ],
  [
    "openai-agents",
    (execute) => [
      agentsTool({ name: "refund_order", description: "", parameters: inputSchema, execute }),
    ],
  ],
])(
  "runApproved refuses guarded tools, and leaves the call approved (%s)",
  async ([name, toolsOf]) => {
    const framework = await import(`../../src/sdk/${name}/index.ts`);
    const options = { agent: "patient", url: gateway.url, key: gateway.backendKey };
    const token = await gateway.token();
    const execute = vi.fn(async () => "refunded");
    const tools = toolsOf(execute);
    await using first = await attach({ ...options, token, threadId: `guarded-${name}` });
    await first.discover(["refund_order"]);
    const call = {
      tool: "refund_order",
      toolCallId: "call_0",
      input: { orderId: "A-1", amount: 240 },
    };
    await expect(first.call(call, execute)).rejects.toThrow();
    const [{ authorizationId, resumeId }] = first.deferred;
    const body = { allow: true };
    await gateway.request("POST", `/v1/approvals/${authorizationId}`, { token, body });

    await using run = await resume({ ...options, resumeId });
    const guarded = await framework.guard(tools, { run });
    await expect(framework.runApproved(guarded, { run })).rejects.toThrow("is already guarded");
    expect(JSON.stringify(await framework.runApproved(tools, { run }))).toContain("refunded");
    expect(execute).toHaveBeenCalledOnce();
  },
);
