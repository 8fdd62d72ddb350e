import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import {
  convertToModelMessages,
  pipeUIMessageStreamToResponse,
  streamText,
  toUIMessageStream,
} from "ai";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { scriptedModel } from "../../examples/ai-sdk/scripted-model.ts";
import { tools as unguardedTools } from "../../examples/ai-sdk/tools.ts";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";
import {
  deniedOutput,
  type ExampleBackend,
  startExampleBackend,
  toolOutputsIn,
} from "../support/example-backend.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { openSocket } from "../support/socket.ts";

const GATE = "!(input.amount >= 0.0 && input.amount <= 10.0)";
const ASKED = "obligation requires-approval";
const RAN = ["allowed_write external-write", "executed succeeded"];

let gateway: Gateway;
let backend: ExampleBackend;
let refundsBefore: number;

const unguarded = createServer(async (request, response) => {
  const messages = await convertToModelMessages((await json(request)).messages);
  const { stream } = streamText({ model: scriptedModel(null), messages, tools: unguardedTools });
  await pipeUIMessageStreamToResponse({ response, stream: toUIMessageStream({ stream }) });
});

function bundle({ authorize = GATE, ...agent } = {}) {
  const tools = [
    { name: "lookup_order", effect: "read" },
    { name: "refund_order", effect: "external-write", category: "billing", authorize },
    { name: "list_customers", effect: "read" },
    { name: "send_mail", effect: "external-write" },
    { name: "delete_customer", effect: "destructive", authorize: true },
  ];
  const permissions = [
    { action: "open", resourceType: "conversation" },
    { action: "execute", resourceType: "tool", ids: ["lookup_order", "refund_order"] },
  ];
  return {
    version: 1,
    agents: { assistant: { backend: backend.settings, authorizeTimeout: "2m", tools, ...agent } },
    defaultRoles: ["support"],
    roles: { support: { permissions } },
  };
}

beforeAll(async () => {
  gateway = await startGateway();
  backend = await startExampleBackend(gateway);
});

beforeEach(async () => {
  await gateway.publish(bundle());
  refundsBefore = (await backend.refunds()).length;
});

afterAll(() => Promise.all([gateway?.stop(), backend?.stop()]));

async function say(text: string, threadId = crypto.randomUUID()) {
  const socket = await openSocket(gateway, { token: await gateway.token(), threadId });
  socket.send({ type: "message", text });
  return { ...socket, threadId };
}

const answer = ({ authorizationId }, allow: boolean, note?: string) => ({
  type: "answer",
  authorizationId,
  allow,
  note,
});
const newRefunds = async () => (await backend.refunds()).slice(refundsBefore);
const lastModelCall = async () => (await backend.modelCalls()).at(-1);
const outputsGivenToModel = async () => toolOutputsIn((await lastModelCall())?.prompt);

/** A run's audit events, by kind and code. Waits until they are the expected ones. */
async function expectStory(runId: string, story: string[]) {
  const events = () => gateway.audit("acme", { runId });
  const told = async () => (await events()).map(({ kind, code }) => [kind, code].join(" ").trim());
  await expect.poll(told).toEqual(story);
  return events();
}

describe("a refund", () => {
  test("of 5 runs unasked", async () => {
    const chat = await say("Refund $5 for order A-1");
    const done = await chat.next("done");

    expect(done.text).toContain("I refunded $5.00 on A-1");
    expect(chat.frames.map((frame) => frame.type)).not.toContain("tool_authorization");
    expect(await newRefunds()).toEqual([5]);
    await expectStory(done.runId, [...RAN]);
  });

  test.each([240, -1])(
    "of %d is held, and Allow changes the store exactly once",
    async (amount) => {
      const chat = await say(`refund ${amount} on A-1`);
      const question = await chat.next("tool_authorization");
      expect(question).toMatchObject({ tool: "refund_order", input: { orderId: "A-1", amount } });
      expect(await newRefunds()).toEqual([]);

      chat.send(answer(question, true));
      chat.send(answer(question, true));
      expect(await chat.next("error")).toMatchObject({ code: "conflict" });
      await chat.next("done");

      expect(await newRefunds()).toEqual([amount]);
      expect(await outputsGivenToModel()).toMatchObject([{ type: "json", value: { amount } }]);
      const ofTheCall = chat.frames.filter((frame) => frame.runId && frame.type !== "text");
      expect(ofTheCall.map((frame) => frame.type)).toEqual([
        "tool_call",
        "tool_authorization",
        "signal",
        "tool_result",
        "done",
      ]);
      const story = [ASKED, "approved", ...RAN];
      const [, approved] = await expectStory(question.runId, story);
      expect(approved).toMatchObject({
        approverId: "user-1",
        authorizationId: question.authorizationId,
      });
    },
  );

  test("that is free does not wait for the held one beside it", async () => {
    const chat = await say("refund 240 on A-1 and 5 on A-1");
    const question = await chat.next("tool_authorization");
    expect(await chat.next("tool_result")).toMatchObject({ output: { amount: 5 } });
    expect(await newRefunds()).toEqual([5]);

    chat.send(answer(question, true));
    await chat.next("done");
    expect(await newRefunds()).toEqual([5, 240]);
  });

  test("is answered apart from another that is held in the same step", async () => {
    const chat = await say("refund 100 on A-1 and refund 200 on A-1");
    const asking = (amount: number) =>
      chat.next((frame) => frame.type === "tool_authorization" && frame.input.amount === amount);
    const [first, second] = [await asking(100), await asking(200)];

    chat.send(answer(second, true));
    await chat.next("tool_result");
    chat.send(answer(first, false));
    await chat.next("done");

    expect(await newRefunds()).toEqual([200]);
    expect(await outputsGivenToModel()).toMatchObject([
      deniedOutput("a person denied this call"),
      { type: "json", value: { amount: 200 } },
    ]);
  });
});

describe("a denial leaves the store untouched, and the model is told why and carries on", () => {
  async function expectToldOf(reason: string) {
    await expect.poll(outputsGivenToModel).toEqual([deniedOutput(reason)]);
    expect(await newRefunds()).toEqual([]);
  }

  test.each([
    [undefined, "a person denied this call"],
    ['ask "finance" first', 'a person denied this call: ask "finance" first'],
  ])("when a person denies it (note: %s)", async (note, reason) => {
    const chat = await say("refund 240 on A-1");
    chat.send(answer(await chat.next("tool_authorization"), false, note));
    const done = await chat.next("done");

    expect(done.text).toContain(`I did not run refund_order: ${reason}`);
    expect(await chat.next("tool_result")).toMatchObject({
      isError: true,
      output: { authorized: false, reason },
    });
    await expectToldOf(reason);
    await expectStory(done.runId, [ASKED, "denied denied_by_person"]);
  });

  test("when nobody answers in time", async () => {
    await gateway.publish(bundle({ authorizeTimeout: "500ms" }));
    const done = await (await say("refund 240 on A-1")).next("done");

    await expectToldOf("nobody authorized this call within 500ms");
    await expectStory(done.runId, [ASKED, "denied timeout"]);
  });

  test("when the connection closes", async () => {
    const chat = await say("refund 240 on A-1");
    const question = await chat.next("tool_authorization");
    await chat.close();

    await expectToldOf("the connection that would have asked for authorization is closed");
    await expectStory(question.runId, [ASKED, "denied connection_closed"]);
  });

  test("when the run ends first, in its next turn", async () => {
    const chat = await say("refund 240 on A-1");
    const question = await chat.next("tool_authorization");
    chat.send({ type: "stop" });
    await chat.next("done");
    chat.send({ type: "message", text: "hello" });
    await chat.next("done");

    expect((await lastModelCall())?.prompt.at(-1)).toMatchObject({ content: [{ text: "hello" }] });
    await expectToldOf("the run ended before this call was authorized");
    await expectStory(question.runId, [ASKED, "denied run_ended"]);
  });

  test("when the condition cannot be evaluated", async () => {
    await gateway.publish(bundle({ authorize: "input.total > 10.0" }));
    const chat = await say("refund 5 on A-1");
    const { reason } = (await chat.next("tool_result")).output;
    const done = await chat.next("done");

    expect(reason).toMatch(
      /^the authorization condition for this tool could not be evaluated: .*total/,
    );
    await expectToldOf(reason);
    await expectStory(done.runId, ["denied condition_error"]);
  });
});

describe("the backend", () => {
  test("does not offer its model a tool that the person may not use", async () => {
    const done = await (await say("delete customer C-3")).next("done");

    expect((await lastModelCall())?.tools).toEqual(["lookup_order", "refund_order"]);
    expect(done.text).toContain("I have not been given the tool delete_customer");
    expect(await backend.orders()).toHaveLength(3);
  });

  test.each([
    ["no run token", {}],
    ["a made-up run token", { "Countersign-Run-Token": "made-up" }],
  ])("runs nothing for a request with %s", async (_, headers) => {
    const messages = [
      { id: "1", role: "user", parts: [{ type: "text", text: "refund 5 on A-1" }] },
    ];
    const body = JSON.stringify({ messages });
    const response = await fetch(backend.settings.url, { method: "POST", headers, body });

    expect(response.ok).toBe(false);
    expect((await response.json()).error).toContain("Countersign-Run-Token");
    expect(await newRefunds()).toEqual([]);
  });

  test("is reported by its tool's name when it has no guard", async ({ onTestFinished }) => {
    const url = loopbackUrl(await listen(unguarded));
    onTestFinished(() => close(unguarded));
    await gateway.publish(bundle({ backend: { url, protocol: "ai-sdk" } }));

    const error = await (await say("refund 240 on A-1")).next("error");

    expect(error.code).toBe("capability_unavailable");
    expect(error.message).toMatch(/refund_order.*guard|guard.*refund_order/);
    await expectStory(error.runId, ["misconfigured capability_unavailable"]);
  });
});
