import { readFileSync } from "node:fs";
import { inspect } from "node:util";
import { isStepCount, streamText, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { attach, guard } from "countersign/ai-sdk";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { parse } from "yaml";
import * as z from "zod";
import { scriptedModel } from "../../examples/ai-sdk/scripted-model.ts";
import { WITHHELD } from "../../src/core/protocol/redact.ts";
import {
  type ExampleBackend,
  startExampleBackend,
  toolOutputsIn,
} from "../support/example-backend.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat } from "../support/shop.ts";

const CARD = "4242 4242 4242 4242";
const order = { id: "A-1", customer: { id: "C-1", card: CARD } };
const redacted = { id: "A-1", customer: { id: "C-1" } };

let gateway: Gateway;
let backend: ExampleBackend;
beforeAll(async () => {
  gateway = await startGateway();
  backend = await startExampleBackend(gateway);
  const demo = parse(readFileSync(new URL("../../countersign.yaml", import.meta.url), "utf8"));
  Object.assign(demo.agents.assistant, {
    backend: backend.settings,
    attach: { secret: "BACKEND_KEY" },
  });
  await gateway.publish(demo);
});
afterAll(() => Promise.all([gateway?.stop(), backend?.stop()]));

test.for([
  ["support", false],
  ["manager", true],
] as const)("under the demo's policy, %s is shown the card: %s", async ([role, shown]) => {
  const earlier = (await backend.modelCalls()).length;
  const chat = await newChat(gateway, "assistant", { roles: [role] });
  const socket = await chat.socket();
  // The second turn's prompt holds the first turn's result as history.
  for (const text of ["look up A-1", "thank you"]) {
    socket.send({ type: "message", text });
    await socket.next("done");
  }

  const prompts = (await backend.modelCalls()).slice(earlier);
  for (const place of [prompts[1], prompts[2], socket.frames, await chat.transcript()]) {
    expect(JSON.stringify(place)).toContain("Office fit-out");
    expect(JSON.stringify(place).includes(CARD)).toBe(shown);
  }
});

/** One lookup by a support user, through the AI SDK. */
async function lookUp(execute, toModelOutput?) {
  const chat = await newChat(gateway);
  const socket = await chat.socket();
  await using run = await attach({ ...chat, url: gateway.url, key: gateway.backendKey });
  const lookup_order = tool({
    inputSchema: z.object({ orderId: z.string() }),
    execute,
    toModelOutput,
  });
  const tools = await guard({ lookup_order }, { run });
  const model = new MockLanguageModelV4({ doStream: scriptedModel(null).doStream });
  const { stream } = streamText({ model, prompt: "look up A-1", tools, stopWhen: isStepCount(2) });
  const parts = await Array.fromAsync(stream);
  const frame = await socket.next("tool_result");
  const toldToModel = toolOutputsIn(model.doStreamCalls.at(-1)?.prompt);
  expect(inspect([parts, frame, toldToModel], { depth: null })).not.toContain(CARD);
  return { chat, parts, frame, toldToModel };
}

test("toModelOutput gets the redacted JSON form, and the tool's own object is untouched", async () => {
  class Row {
    toJSON = () => ({ ...order, on: new Date(0), cents: 5n });
  }
  const toModelOutput = vi.fn(({ output }) => ({ type: "json", value: output }));
  const { toldToModel, chat } = await lookUp(() => new Row(), toModelOutput);

  const value = { ...redacted, on: "1970-01-01T00:00:00.000Z", cents: "5" };
  expect(toldToModel).toEqual([{ type: "json", value }]);
  expect(toModelOutput).toHaveBeenCalled();
  expect(order.customer.card).toBe(CARD);
  await expect.poll(chat.story).toEqual(["obligation:redact", "executed:succeeded"]);
});

test("every value of a streaming tool is redacted, and its prose is skipped", async () => {
  const { parts, frame } = await lookUp(async function* () {
    yield { ...order, id: "draft" };
    yield `checking ${CARD}`;
    yield order;
  });

  const preliminary = parts.filter((part) => part.type === "tool-result" && part.preliminary);
  expect(preliminary.map(({ output }) => output)).toEqual([{ ...redacted, id: "draft" }, redacted]);
  expect(frame.output).toEqual(redacted);
});

const cyclic = { ...order, self: {} };
cyclic.self = cyclic;

test.for([
  ["prose", () => `the card is ${CARD}`],
  ["a Map", () => ({ customer: new Map([["card", CARD]]) })],
  ["a Buffer", () => Buffer.from(JSON.stringify(order))],
  ["a cycle", () => cyclic],
  [
    "a stream that ends in prose",
    async function* () {
      yield order;
      yield CARD;
    },
  ],
])("%s is withheld, and the model is told that the tool ran", async ([, execute]) => {
  const { toldToModel, frame, chat } = await lookUp(execute);

  expect(toldToModel).toEqual([{ type: "error-text", value: WITHHELD }]);
  expect(frame.output).toBe(WITHHELD);
  await expect.poll(chat.story).toContain("executed:succeeded");
});

test("the error of a tool under redaction is withheld", async () => {
  const { toldToModel, chat } = await lookUp(() => {
    throw new Error(`${CARD} was declined`, { cause: order });
  });

  expect(toldToModel).toEqual([{ type: "error-text", value: expect.stringContaining("failed") }]);
  await expect.poll(chat.story).toContain("executed:failed");
});
