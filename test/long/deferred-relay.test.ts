// Deferred calls of relayed backends, which the gateway wakes itself.
import { randomUUID } from "node:crypto";
import { json } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";
import { RunAgentInputSchema } from "@ag-ui/core/schemas";
import { Chat } from "@ai-sdk/react";
import {
  convertToModelMessages,
  pipeUIMessageStreamToResponse,
  streamText,
  tool,
  toUIMessageStream,
} from "ai";
import { callIdOf, guard } from "countersign/ai-sdk";
import { createChatTransport, openConversation } from "countersign/client";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { scriptedModel } from "../../examples/ai-sdk/scripted-model.ts";
import { PENDING_RESULT } from "../../src/core/protocol/decision.ts";
import { colleague, needs, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import {
  type ExampleBackend,
  startExampleBackend,
  toolOutputsIn,
} from "../support/example-backend.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { connectMcp, jsonResult, REVISIONS, serve, startMcpServer } from "../support/mcp.ts";
import { startProcess } from "../support/process.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { runWith } from "../support/run.ts";
import { newChat } from "../support/shop.ts";

let gateway: Gateway;
let example: ExampleBackend;
let puppet: Awaited<ReturnType<typeof startPuppetBackend>>;

const settings = {
  tools: refundWith({ editable: true }),
  deferAfter: "0s",
  authorizeTimeout: "24h",
};

function publish(agents: Record<string, object>) {
  const all = Object.entries(agents).map(([name, own]) => [name, { ...settings, ...own }]);
  const restrictions = [onRefunds("large", "input.amount > 1000.0", needs(["manager"]))];
  return gateway.publish(officeBundle(Object.fromEntries(all), { restrictions }));
}

beforeAll(async () => {
  gateway = await startGateway();
  example = await startExampleBackend(gateway);
  puppet = await startPuppetBackend();
});
afterAll(async () => {
  await gateway?.stop();
  await example?.stop();
  puppet?.stop();
});

async function follow({ token, threadId }) {
  const conversation = openConversation({ url: gateway.url, token, threadId });
  onTestFinished(conversation.close);
  const snapshot = conversation.getSnapshot;
  await expect.poll(() => snapshot().status).toBe("open");
  const calls = () =>
    snapshot().turns.flatMap(({ parts }) => parts.filter(({ type }) => type === "call"));
  const lastText = () => snapshot().turns.at(-1)?.parts.at(-1)?.text;
  return { ...conversation, snapshot, calls, lastText };
}

const answer = ({ token }, id: string, body: object = { allow: true }) =>
  gateway.request("POST", `/v1/approvals/${id}`, { token, body });

describe("the AI SDK example", () => {
  async function deferRefund(amount: number, agent: object = {}) {
    await publish({ assistant: { backend: example.settings, ...agent } });
    const chat = await newChat(gateway);
    const page = await follow(chat);
    page.send(`refund ${amount} on A-1`);
    await expect.poll(() => page.snapshot().pending).toHaveLength(1);
    return { chat, page, id: page.snapshot().pending[0].authorizationId };
  }
  const ended = (page) => expect.poll(() => page.snapshot().turns.at(-1).state).toBe("done");

  test("waits for a manager across a kill of both processes, runs once, and says so in the chat", async () => {
    const { chat, page, id } = await deferRefund(2000);
    await ended(page);
    expect(page.lastText()).toContain("waiting for approval");
    expect(
      await page.answer(id, { allow: true, input: { orderId: "A-1", amount: 1200 } }),
    ).toMatchObject({
      waiting: true,
    });
    page.close();
    await Promise.all([example.stop("SIGKILL"), gateway.restart()]);
    example = await startExampleBackend(gateway, example.port);

    const manager = await colleague(gateway, chat.who.tenant, "m1", ["manager"]);
    await expect.poll(async () => (await manager.inbox()).approvals[0]?.input.amount).toBe(1200);
    await manager.answer((await manager.inbox()).approvals[0].authorizationId);
    await expect.poll(() => example.refunds()).toEqual([1200]);

    const back = await follow(chat);
    await expect.poll(back.lastText).toContain("I refunded $1,200.00 on A-1");
    expect(back.calls()).toMatchObject([
      { deferred: "released" },
      // The backend was woken once before, to look up the facts of the edit for the manager.
      { deferred: "released" },
      { result: { isError: false } },
    ]);
    expect(back.snapshot().turns.at(-1)).toMatchObject({ resumed: true });
    expect(back.snapshot().pending).toEqual([]);
    expect(toolOutputsIn((await example.modelCalls()).at(-1).prompt)).toMatchObject([
      ...Array(2).fill({ type: "error-text", value: JSON.stringify(PENDING_RESULT) }),
      { type: "json", value: { amount: 1200 } },
    ]);
    expect(await example.refunds()).toEqual([1200]);
  });

  test.for([
    ["the gateway is deployed", () => gateway.restart()],
    [
      "the backend is killed",
      async () => {
        await example.stop("SIGKILL");
        example = await startExampleBackend(gateway, example.port);
      },
    ],
  ])("keeps a call that is still awaited when %s", async ([, crash]) => {
    const { page, id } = await deferRefund(31, { deferAfter: "1h", ifClosed: "wait" });
    await crash();
    const before = await example.refunds();
    await expect.poll(() => page.calls()[0].deferred).toBe("pending");
    expect(page.snapshot().pending).toMatchObject([{ deferred: true }]);
    await page.answer(id, { allow: true });
    await expect.poll(page.lastText).toContain("I refunded $31.00");
    expect(await example.refunds()).toEqual([...before, 31]);
  });

  test("is tried again while it is down, with no failed turns in the chat", async () => {
    const { chat, page, id } = await deferRefund(32);
    await ended(page);
    await example.stop("SIGKILL");
    await answer(chat, id);
    await expect.poll(() => page.calls()[0].deferred).toBe("approved");
    await expect
      .poll(() => gateway.logs.filter((line) => line.includes("run_failed")).length)
      .toBeGreaterThan(2);
    example = await startExampleBackend(gateway, example.port);
    await expect.poll(page.lastText).toContain("I refunded $32.00");
    await ended(page);
    expect(page.snapshot().turns.map(({ state }) => state)).toEqual(["done", "done"]);
    expect((await follow(chat)).snapshot().turns).toEqual(page.snapshot().turns);
  });

  test("a message, a stop and leaving deny nothing once it is deferred; a withdrawal does, and the model reads it", async () => {
    const { chat, page, id } = await deferRefund(33);
    await ended(page);
    page.send("look up A-1");
    await expect.poll(page.lastText).toContain("Order A-1");
    page.stop();
    page.close();

    const back = await follow(chat);
    expect(await back.answer(id, { allow: false, note: "never mind" })).toMatchObject({
      code: "denied_by_person",
    });
    expect(back.calls()[0]).toMatchObject({ deferred: "denied", verdict: { allowed: false } });
    back.send("hello");
    await expect.poll(back.lastText).toContain("Try");
    const [told] = toolOutputsIn((await example.modelCalls()).at(-1).prompt);
    expect(told.value).toContain("never mind");
  });

  test("is not woken for a call whose tool the policy now hides", async () => {
    const { chat, page, id } = await deferRefund(34);
    await ended(page);
    const modelCalls = (await example.modelCalls()).length;
    const policy = {
      restrictions: [{ id: "none", action: "execute", resourceType: "tool", deny: "No tools." }],
    };
    await gateway.request("PUT", `/v1/admin/tenants/${chat.who.tenant}/policy`, {
      token: gateway.adminToken,
      body: policy,
    });
    await answer(chat, id);
    await expect
      .poll(() => page.calls()[0].verdict)
      .toMatchObject({ allowed: false, code: "restricted" });
    expect(page.snapshot().turns).toHaveLength(1);
    expect(await example.modelCalls()).toHaveLength(modelCalls);
  });

  test("a standard client's part stays an approval request, and its stale history gets the denial", async () => {
    await publish({ assistant: { backend: example.settings } });
    const { token } = await newChat(gateway);
    const transport = createChatTransport({ url: gateway.url, token });
    onTestFinished(transport.close);
    const chat = new Chat({ id: randomUUID(), transport });
    await chat.sendMessage({ text: "refund 35 on A-1" });
    const part = chat.lastMessage.parts.find((it) => "toolCallId" in it);
    expect(part).toMatchObject({
      state: "approval-requested",
      approval: { descriptor: { deferred: true } },
    });

    expect(await transport.answer(part.approval.id, { allow: false })).toMatchObject({
      allowed: false,
    });
    await chat.sendMessage({ text: "hello" });
    const [told] = toolOutputsIn((await example.modelCalls()).at(-1).prompt);
    expect(told.value).toContain("a person denied");
  });
});

test("an AI SDK tool gets its approved input transformed once, its Dates, and the callId", async () => {
  const received = [];
  const execute = (input, options) => received.push({ ...input, callId: callIdOf(options) });
  const cents = z.object({ amount: z.number().transform((dollars) => dollars * 100) });
  const dated = z.object({
    amount: z.number(),
    on: z
      .string()
      .transform((text) => new Date(text))
      .prefault("2027-01-04"),
  });
  let inputSchema = cents;
  const backend = await serve(async (request, response) => {
    const tools = { refund_order: tool({ inputSchema, execute }) };
    const { stream } = streamText({
      model: scriptedModel(null),
      messages: await convertToModelMessages((await json(request)).messages),
      tools: await guard(tools, { agent: "assistant", request, url: gateway.url }),
    });
    await pipeUIMessageStreamToResponse({ response, stream: toUIMessageStream({ stream }) });
  });
  onTestFinished(backend.stop);
  await publish({ assistant: { backend: { url: backend.url, protocol: "ai-sdk" } } });

  for (const [schema, amount, expected] of [
    [cents, 3, { amount: 300 }],
    [dated, 30, { amount: 30, on: new Date("2027-01-04") }],
  ]) {
    inputSchema = schema;
    const chat = await newChat(gateway);
    const socket = await chat.socket();
    socket.send({ type: "message", text: `refund ${amount} on A-1` });
    const { authorizationId, callId } = await socket.next("tool_authorization");
    await socket.next("done");
    await answer(chat, authorizationId);
    await socket.next("done");
    expect(received.splice(0)).toEqual([{ ...expected, callId }]);
    expect(new Set(socket.frames.flatMap((frame) => frame.callId ?? []))).toEqual(
      new Set([callId]),
    );
    await socket.close();
  }
});

test("the AG-UI example is resumed by that protocol's `resume`", async () => {
  const env = { COUNTERSIGN_URL: gateway.url, PORT: "0" };
  const server = startProcess(
    process.execPath,
    ["--conditions=countersign-source", "examples/ag-ui/server.ts"],
    { env },
  );
  onTestFinished(() => server.stop());
  await publish({
    assistant: { backend: { url: await server.printed(/http:\S+/), protocol: "ag-ui" } },
  });
  const chat = await newChat(gateway);
  const page = await follow(chat);
  page.send("refund 36 on A-1");
  await expect.poll(page.lastText).toContain("waiting for approval");
  await page.answer(page.snapshot().pending[0].authorizationId, { allow: true });
  await expect.poll(page.lastText).toContain('"amount":36');
  await expect.poll(() => chat.story()).toContain("executed:succeeded");
});

describe("a backend that is played by hand", () => {
  async function deferRefund(protocol = "frames", agent: object = {}) {
    await publish({ assistant: { backend: { url: puppet.url, protocol }, ...agent } });
    const chat = await newChat(gateway);
    const socket = await chat.socket();
    onTestFinished(() => socket.close());
    socket.send({ type: "message", text: "go", body: { resume: [{ tool: "refund_order" }] } });
    const turn = await puppet.nextTurn();
    const run = runWith(gateway, turn.runToken);
    await run.discover();
    const call = run.attempt("refund_order", { amount: 240 }, { canDefer: true });
    return { chat, socket, turn, call, reply: await call.ask() };
  }

  test("`frames` gets `resume` in place of `message`, and never from a client", async () => {
    const { chat, turn, call, reply } = await deferRefund();
    expect(turn.body).not.toHaveProperty("resume");
    await answer(chat, reply.authorizationId);
    // The run under way must end first.
    await pause(100);
    turn.send({ type: "done" });

    const woken = await puppet.nextTurn();
    const { callId } = reply;
    expect(woken.body.resume).toEqual([
      { callId, toolCallId: call.toolCallId, tool: "refund_order", input: call.input },
    ]);
    expect(woken.body).not.toHaveProperty("message");
    expect(woken.body.messages.at(-1).output).toEqual(PENDING_RESULT);
    const claim = runWith(gateway, woken.runToken).attempt("refund_order", call.input, {
      canDefer: true,
    });
    expect(await claim.ask()).toMatchObject({ status: "allowed", callId });
    woken.send({ type: "done" });
  });

  test("`ag-ui` gets its own protocol's `resume`, and a call that it ignores stays approved", async () => {
    const { chat, turn, reply } = await deferRefund("ag-ui");
    turn.send({ type: "RUN_FINISHED" });
    await answer(chat, reply.authorizationId);
    const woken = await puppet.nextTurn();
    expect(RunAgentInputSchema.parse(woken.body).resume).toMatchObject([
      { status: "resolved", payload: { approved: true, callId: reply.callId } },
    ]);
    woken.send({ type: "RUN_FINISHED" });
    await woken.closed;
    expect((await chat.transcript()).messages.at(-1).deferred).toBe("approved");
    // Otherwise the next try would reach a later test's backend.
    await answer(chat, reply.authorizationId, { allow: false });
  });

  test("one whose claim is cut short by a restart of the gateway is tried again within seconds", async () => {
    const { chat, turn } = await deferRefund();
    const fields = { canDefer: true, facts: { total: 300 }, refreshesFacts: true };
    const submit = ({ runToken }) =>
      runWith(gateway, runToken).attempt("refund_order", { amount: 300 }, fields).ask();
    const { authorizationId, callId } = await submit(turn);
    turn.send({ type: "done" });
    await answer(chat, authorizationId, { allow: true, input: { amount: 200 } });
    // The claim waits for the facts of the edit.
    expect(await submit(await puppet.nextTurn())).toMatchObject({ status: "parked", callId });

    await gateway.restart();
    await chat.transcript();
    const woken = await puppet.nextTurn();
    expect(woken.body.resume).toMatchObject([{ callId }]);
    await answer(chat, authorizationId, { allow: false });
    woken.send({ type: "done" });
  }, 60_000);

  test("a message ends the wait of a call that has joined a request, and leaves the request open", async () => {
    const { chat, socket, turn, call, reply } = await deferRefund("frames", { deferAfter: "1h" });
    turn.send({ type: "error", message: "the model is down" });
    await socket.next("error");
    socket.send({ type: "message", text: "again" });
    const run = runWith(gateway, (await puppet.nextTurn()).runToken);
    await run.discover();
    const [joined, later] = [1, 2].map(() =>
      run.attempt(call.tool, call.input, { canDefer: true }),
    );
    expect(await joined.ask()).toMatchObject({ status: "parked", callId: reply.callId });

    socket.send({ type: "message", text: "something else" });
    expect(await joined.ask(3)).toMatchObject({ status: "deferred", callId: reply.callId });
    expect(await later.ask()).toMatchObject({ status: "deferred", callId: reply.callId });
    socket.send({ type: "stop" });
    expect((await answer(chat, reply.authorizationId, { allow: false })).status).toBe(204);
  });

  test.for([
    ["a message", (socket) => socket.send({ type: "message", text: "wait" }), "denied_by_person"],
    ["a stop", (socket) => socket.send({ type: "stop" }), "run_ended"],
    ["leaving", (socket) => socket.close(), "connection_closed"],
  ])("before deferAfter, %s denies the call", async ([, act, code]) => {
    const { socket, call } = await deferRefund("frames", { deferAfter: "1h" });
    await act(socket);
    expect(await call.ask(5)).toMatchObject({ status: "denied", code });
  });
});

describe.for(REVISIONS)("an MCP client of the %s revision", (revision) => {
  async function connect(run, agent: object = {}) {
    const server = await startMcpServer(["refund_order"], run);
    onTestFinished(server.stop);
    await publish({ assistant: { mcp: [{ name: "shop", url: server.url }], ...agent } });
    const chat = await newChat(gateway);
    const client = await connectMcp(
      revision,
      gateway.url,
      "assistant",
      (await chat.attach()).token,
    );
    onTestFinished(client.close);
    return { server, chat, client, me: await colleague(gateway, chat.who.tenant, "user-1", []) };
  }

  test("is told at mcpTimeout to call again later, and that call claims the approval", async () => {
    const { server, client, me } = await connect(() => jsonResult({ paid: true }), {
      deferAfter: "1h",
      mcpTimeout: "300ms",
    });
    for (const _ of ["asks", "joins"]) {
      const { content, isError } = await client.call("refund_order", { amount: 240 });
      expect([JSON.parse(content[0].text), isError]).toEqual([
        {
          authorized: false,
          pending: true,
          reason: expect.stringContaining("same call again later"),
        },
        true,
      ]);
    }
    const { approvals } = await me.inbox();
    expect(approvals).toHaveLength(1);
    await me.answer(approvals[0].authorizationId);
    expect((await client.call("refund_order", { amount: 240 })).structuredContent).toEqual({
      paid: true,
    });
    expect(server.calls).toHaveLength(1);
  });

  test("that cancels before deferAfter denies its call", async () => {
    const { chat, client, me } = await connect(() => jsonResult({}), { deferAfter: "1h" });
    const abort = new AbortController();
    const calling = client
      .call("refund_order", { amount: 240 }, { signal: abort.signal })
      .catch(() => {});
    await expect.poll(async () => (await me.inbox()).approvals).toHaveLength(1);
    abort.abort();
    await calling;
    await expect.poll(() => chat.story()).toContain("denied:run_ended");
  });

  test("whose server dies in the middle of a write leaves an unknown outcome", async () => {
    const { server, chat, client } = await connect(() =>
      server.stop().then(() => new Promise(() => {})),
    );
    const { content } = await client.call("refund_order", { amount: 5 });
    expect(content[0].text).toContain("not known");
    await expect
      .poll(() => chat.story())
      .toEqual(["allowed_write:external-write", "outcome_unknown"]);
    const path = `/v1/admin/tenants/${chat.who.tenant}/calls?state=unknown`;
    const list = async () =>
      (await gateway.request("GET", path, { token: gateway.adminToken })).body.calls;
    await expect.poll(list).toMatchObject([{ tool: "refund_order" }]);
  });
});
