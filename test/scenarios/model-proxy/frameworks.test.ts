// Each framework's own agent loop, with nothing changed but a base URL and a key.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { ChatAnthropic } from "@langchain/anthropic";
import { ChatOpenAI, ChatOpenAICompletions } from "@langchain/openai";
import { Agent, tool as agentsTool, OpenAIProvider, Runner } from "@openai/agents";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { createAgent, tool as langchainTool } from "langchain";
import { beforeAll, expect, test, vi } from "vitest";
import * as z from "zod";
import { newKey } from "../../support/model/programs.ts";
import { DENIED, refund, useModelShop } from "../../support/model/shop.ts";

globalThis.AI_SDK_LOG_WARNINGS = false;
// After a stream LangChain estimates its tokens, for which it would download a vocabulary.
beforeAll(() => {
  const estimate = vi.spyOn(ChatOpenAICompletions.prototype, "getNumTokens").mockResolvedValue(0);
  return () => estimate.mockRestore();
});

const shop = useModelShop();
const NAMES = ["refund_order", "delete_customer"];
const schema = z.object({ amount: z.number() });

/** Each returns a function that takes one turn of a conversation, and gives its last text. */
const aiSdk = (modelOf, stream) => (connection, execute) => {
  const tools = Object.fromEntries(NAMES.map((it) => [it, tool({ inputSchema: schema, execute })]));
  const messages = [];
  return async (content) => {
    messages.push({ role: "user", content });
    const options = { model: modelOf(connection), tools, messages, stopWhen: stepCountIs(5) };
    const result = await (stream ? streamText : generateText)(options);
    messages.push(...(await result.responseMessages));
    return result.text;
  };
};

const langchain = (modelOf) => (connection, execute) => {
  const tools = NAMES.map((name) => langchainTool(execute, { name, schema }));
  const agent = createAgent({ model: modelOf(connection), tools });
  let messages = [];
  return async (content) => {
    ({ messages } = await agent.invoke({ messages: [...messages, { role: "user", content }] }));
    return messages.at(-1).text;
  };
};

const agents = (useResponses, stream) => (connection, execute) => {
  const { apiKey, openai: baseURL, model } = connection;
  const modelProvider = new OpenAIProvider({ apiKey, baseURL, useResponses });
  const runner = new Runner({ modelProvider, tracingDisabled: true });
  const tools = NAMES.map((name) =>
    agentsTool({ name, description: name, parameters: schema, execute }),
  );
  const agent = new Agent({ name: "assistant", model, tools });
  let history = [];
  return async (content) => {
    const result = await runner.run(agent, [...history, { role: "user", content }], { stream });
    if (stream) for await (const _ of result);
    await result.completed;
    history = result.history;
    return result.finalOutput;
  };
};

const openAi = ({ apiKey, openai: baseURL }) => createOpenAI({ apiKey, baseURL });
const AI_SDK_MODELS = {
  chat: (it) => openAi(it).chat(it.model),
  responses: (it) => openAi(it).responses(it.model),
  messages: ({ apiKey, anthropic, model }) =>
    createAnthropic({ apiKey, baseURL: `${anthropic}/v1` })(model),
};
const chatOpenAi =
  (more) =>
  ({ apiKey, openai: baseURL, model }) =>
    new ChatOpenAI({ apiKey, model, configuration: { baseURL }, ...more });

const FRAMEWORKS = [false, true].flatMap((streaming) =>
  Object.entries({
    "AI SDK, Chat": aiSdk(AI_SDK_MODELS.chat, streaming),
    "AI SDK, Responses": aiSdk(AI_SDK_MODELS.responses, streaming),
    "AI SDK, Messages": aiSdk(AI_SDK_MODELS.messages, streaming),
    "LangChain, Chat": langchain(chatOpenAi({ streaming })),
    "LangChain, Responses": langchain(chatOpenAi({ streaming, useResponsesApi: true })),
    "LangChain, Messages": langchain(
      ({ apiKey, anthropic, model }) =>
        new ChatAnthropic({ apiKey, model, anthropicApiUrl: anthropic, streaming }),
    ),
    "OpenAI Agents, Chat": agents(false, streaming),
    "OpenAI Agents, Responses": agents(true, streaming),
  }).map(([name, start]) => ({ name, streaming, start })),
);

test.each(FRAMEWORKS)("$name, streamed: $streaming", async ({ start }) => {
  const { key, baseUrl, owner, requests } = await newKey(shop.gateway);
  const script = shop.script([
    { thinking: "Both.", text: "Two refunds.", calls: [refund(240), refund(300)] },
    { text: "Now the third.", calls: [refund(400)] },
    { text: "One is done." },
    { text: "Goodbye." },
  ]);
  const ran = [];
  const addresses = { openai: baseUrl("openai"), anthropic: baseUrl("anthropic") };
  const say = start({ apiKey: key, model: script.model, ...addresses }, async ({ amount }) => {
    ran.push(amount);
    return JSON.stringify({ refunded: amount });
  });

  const answer = say("Refund them.");
  const [first, second] = await requests(2);
  await owner.answer(first.authorizationId, { allow: true, input: { amount: 200 } });
  await owner.answer(second.authorizationId, { allow: false });
  const [third] = await requests();
  await owner.answer(third.authorizationId, { allow: false });
  expect(await answer).toContain("One is done.");
  expect(await say("Thanks.")).toBe("Goodbye.");

  expect(ran).toEqual([200]);
  expect(script.last.tools).toEqual(["refund_order"]);
  expect(script.results()).toMatchObject([
    { edited: true, output: { refunded: 200 } },
    DENIED,
    DENIED,
  ]);
});
