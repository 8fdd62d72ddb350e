import { AIMessage, ToolMessage } from "@langchain/core/messages";
import { RunnableLambda } from "@langchain/core/runnables";
import { tool as lcTool } from "@langchain/core/tools";
import { Command } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import * as agents from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import { tool as aiTool, asSchema } from "ai";
import { guard as guardAi } from "countersign/ai-sdk";
import { attach } from "countersign/guard";
import { guard as guardLc } from "countersign/langchain";
import { guard as guardAgents } from "countersign/openai-agents";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import * as z from "zod";
import { BUNDLE } from "../scenarios/stage.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat } from "../support/shop.ts";

agents.setTracingDisabled(true);
vi.stubEnv("LANGSMITH_TRACING", "false");

let gateway: Gateway;
beforeAll(async () => {
  const bundle = structuredClone(BUNDLE);
  bundle.agents.assistant.tools = [
    ...bundle.agents.assistant.tools,
    { name: "web_search", effect: "read", runsAt: "provider" },
  ];
  bundle.roles.member.permissions.push({
    action: "execute",
    resourceType: "tool",
    ids: ["web_search"],
  });
  gateway = await startGateway({ bundle });
});
afterAll(() => gateway?.stop());

const name = "refund_order";
const schema = z.object({ orderId: z.string(), amount: z.number() });
const inCents = z.object({
  orderId: z.string().default("A-1"),
  amount: z.number().overwrite((dollars) => dollars * 100),
});
const held = { orderId: "A-1", amount: 240 };
const secret = { orderId: "private", amount: 5 };
const input = { orderId: "A-1", amount: 120 };
const edit = { edited: true, note: expect.any(String), input };

async function openRun() {
  const chat = await newChat(gateway);
  const socket = await chat.socket();
  const run = await attach({ ...chat, url: gateway.url, key: gateway.backendKey });
  async function answer(fields: object = {}) {
    const { authorizationId, input } = await socket.next("tool_authorization");
    socket.send({ type: "answer", authorizationId, allow: true, ...fields });
    return input;
  }
  return { run, answer };
}

test("facts for a tool that is not there are refused", async () => {
  const { run } = await openRun();
  const guarding = guardAgents([], { run, facts: { refund_ordr: () => ({}) } });
  await expect(guarding).rejects.toThrow(/refund_ordr/);
});

test("the model is told of an edit even if the tool then fails", async () => {
  const { run, answer } = await openRun();
  await run.discover([name]);
  const cause = new Error("no funds");
  const call = run.call({ tool: name, toolCallId: "c", input: held }, () => Promise.reject(cause));
  const [error] = await Promise.all([call.catch((error) => error), answer({ input })]);
  expect(JSON.parse(String(error))).toEqual({ ...edit, error: "no funds" });
  expect(error.cause).toBe(cause);
});

test("the AI SDK's toModelOutput and outputSchema work on an edited call", async () => {
  const { run, answer } = await openRun();
  const refund_order = aiTool({
    inputSchema: schema,
    outputSchema: z.object({ refunded: z.number() }),
    execute: ({ amount }) => ({ refunded: amount }),
    toModelOutput: ({ output }) => ({ type: "text", value: `refunded ${output.refunded}` }),
  });
  const tool = (await guardAi({ refund_order }, { run })).refund_order;
  const [output] = await Promise.all([tool.execute(held, { toolCallId: "c" }), answer({ input })]);

  const value = { ...edit, output: "refunded 120" };
  expect(await tool.toModelOutput({ input: held, output })).toEqual({ type: "json", value });
  const { validate } = asSchema(tool.outputSchema);
  expect(await validate(output)).toEqual({ success: true, value: output });
  expect(await validate({ ...output, output: {} })).toMatchObject({ success: false });
});

describe("LangChain", () => {
  async function call(tool, args: object, answer?: object, config?: object) {
    const opened = await openRun();
    const node = new ToolNode(await guardLc([tool], opened));
    const message = new AIMessage({ content: "", tool_calls: [{ id: "c", name, args }] });
    const [[result], shown] = await Promise.all([
      node.invoke([message], config),
      answer && opened.answer(answer),
    ]);
    return { result, shown };
  }

  test.for([
    ["a tool", lcTool((given) => given, { name, schema: inCents })],
    ["a runnable", RunnableLambda.from((given) => given).asTool({ name, schema: inCents })],
  ])("%s is approved, and runs, with its defaults and transforms", async ([, tool]) => {
    const { result, shown } = await call(tool, { amount: 5 }, {});
    expect([shown, JSON.parse(result.text)]).toEqual([{ orderId: "A-1", amount: 500 }, shown]);
  });

  test("a streaming tool's events and result are both redacted", async () => {
    async function* stream() {
      yield { step: 1, card: "4242" };
      return { done: true, card: "4242" };
    }
    const handleToolEvent = vi.fn();
    const config = { callbacks: [{ handleToolEvent, awaitHandlers: true }] };
    const { result } = await call(lcTool(stream, { name, schema }), secret, undefined, config);
    await expect
      .poll(() => handleToolEvent.mock.calls.map(([event]) => event))
      .toEqual([{ step: 1 }]);
    expect(result.text).toBe('{"done":true}');
  });

  test("an artifact is kept, except under a redaction or a denial", async () => {
    const responseFormat = "content_and_artifact";
    const tool = lcTool(() => [{ card: "4242" }, "4242"], { name, schema, responseFormat });
    expect((await call(tool, held, {})).result.artifact).toBe("4242");
    expect((await call(tool, secret)).result).toMatchObject({ content: "{}", artifact: undefined });
    const { result } = await call(tool, held, { allow: false });
    expect(JSON.parse(result.text)).toMatchObject({ authorized: false });
  });

  test("prose in a content block does not get past a redaction", async () => {
    const tool = lcTool(() => [{ type: "text", text: "the card is 4242" }], { name, schema });
    expect((await call(tool, secret)).result.text).toMatch(/withheld/);
  });

  test("a Command keeps its update, and its message tells of an edit", async () => {
    const messages = [new ToolMessage({ tool_call_id: "c", content: "ok" })];
    const tool = lcTool(() => new Command({ update: { count: 1, messages } }), { name, schema });
    const { result } = await call(tool, held, { input });
    expect(result).toBeInstanceOf(Command);
    expect(result.update.count).toBe(1);
    expect(JSON.parse(result.update.messages[0].text)).toEqual({ ...edit, output: "ok" });
  });

  test("a provider's tool is listed as it is, or dropped", async () => {
    const tools = [{ type: "web_search" }, { type: "search_1", name: "delete_customer" }];
    expect(await guardLc(tools, await openRun())).toEqual([tools[0]]);
  });

  test("a tool that would go around the guard is refused", async () => {
    const guarding = guardLc([{ name, invoke: vi.fn() }], await openRun());
    await expect(guarding).rejects.toThrow(/cannot be guarded/);
  });
});

describe("the OpenAI Agents SDK", () => {
  async function call(fields: object, args: object, answer?: object) {
    const opened = await openRun();
    const own = agents.tool({ name, description: name, parameters: schema, ...fields });
    const model = new ScriptedModel([
      [functionCall(name, args, { callId: "c" })],
      [assistantMessage("Done.")],
    ]);
    const agent = new agents.Agent({ name: "a", model, tools: await guardAgents([own], opened) });
    const [, shown] = await Promise.all([agents.run(agent, "go"), answer && opened.answer(answer)]);
    return { output: model.lastCall.request.input.at(-1).output, shown };
  }

  test("needsApproval, the person and the tool all get the transformed input", async () => {
    const needsApproval = vi.fn(async () => false);
    const fields = { parameters: inCents, needsApproval, execute: (given) => given };
    const { output, shown } = await call(fields, { amount: 5 }, {});
    expect(shown).toEqual({ orderId: "A-1", amount: 500 });
    expect([needsApproval.mock.lastCall[1], JSON.parse(output.text)]).toEqual([shown, shown]);
  });

  test("arguments that break the schema run nothing, and the run carries on", async () => {
    const execute = vi.fn();
    expect((await call({ execute }, { amount: "5" })).output.text).toMatch(/error/);
    expect(execute).not.toHaveBeenCalled();
  });

  test("an output schema stops neither a denial nor an edit from reaching the model", async () => {
    const fields = { outputSchema: schema, execute: (given) => given };
    const told = async (answer) => JSON.parse((await call(fields, held, answer)).output.text);
    expect(await told({ allow: false })).toMatchObject({ authorized: false });
    expect(await told({ input })).toEqual({ ...edit, output: input });
  });

  test("an edited call's image is still an image", async () => {
    const execute = () => ({ type: "image", image: "data:image/png;base64,AA==" });
    const { output } = await call({ execute }, held, { input });
    expect(JSON.parse(output[0].text)).toEqual(edit);
    expect(output[1].type).toBe("input_image");
  });

  test("a hosted tool is listed as it is, and a local shell is refused", async () => {
    const opened = await openRun();
    const hosted = agents.webSearchTool({ name: "web_search" });
    expect(await guardAgents([hosted], opened)).toEqual([hosted]);
    const shell = agents.shellTool({ name, shell: { run: vi.fn() } });
    await expect(guardAgents([shell], opened)).rejects.toThrow(/cannot be guarded/);
  });
});
