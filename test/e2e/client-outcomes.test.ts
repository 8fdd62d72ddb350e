/** What the client says of a message, an answer or a call is what happened to it. */
import { randomUUID } from "node:crypto";
import { openConversation } from "countersign/client";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { startFlakyLine } from "../support/flaky-line.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { newChat, shopBundle } from "../support/shop.ts";

let gateway: Gateway;
let puppet: Awaited<ReturnType<typeof startPuppetBackend>>;

beforeAll(async () => {
  puppet = await startPuppetBackend();
  const backend = { url: puppet.url, protocol: "frames" };
  const agents = { assistant: { backend, disconnectGrace: "1m" }, graceless: { ifClosed: "deny" } };
  gateway = await startGateway({ bundle: shopBundle(agents) });
});

afterAll(async () => {
  await gateway?.stop();
  puppet?.stop();
});

const DROPPED = { state: "refused", error: { code: "conflict" } };

async function start(known?: Awaited<ReturnType<typeof newChat>>, options = {}) {
  const chat = known ?? (await newChat(gateway));
  const line = await startFlakyLine(gateway.url);
  const { agent, threadId, token } = chat;
  const client = openConversation({ url: line.url, agent, threadId, token, ...options });
  onTestFinished(() => {
    client.close();
    line.stop();
  });
  const now = client.getSnapshot;
  const until = (expected: object) => expect.poll(now).toMatchObject(expected);
  await until({ status: "open" });
  async function goOffline() {
    line.cut();
    await until({ status: "reconnecting" });
  }
  async function startRun(text = "first") {
    client.send(text);
    const turn = await puppet.nextTurn();
    turn.send({ type: "text", text: "working" });
    await until({ outbox: [], turns: [{ state: "running" }] });
    return turn;
  }
  async function hold() {
    const run = await chat.attach();
    const call = run.attempt("refund_order", { amount: 240 });
    const { authorizationId: id } = await call.ask();
    await until({ pending: [{ authorizationId: id }] });
    return { run, call, id };
  }
  const prompts = async () =>
    (await chat.transcript()).messages
      .filter(({ role }) => role === "user")
      .map(({ text }) => text);
  return { chat, client, line, now, until, goOffline, startRun, hold, prompts };
}

test("queued messages show as waiting, also after a reload, until their turns come", async () => {
  const first = await start();
  const turn = await first.startRun();
  first.client.send("second");
  await first.until({ outbox: [{ state: "accepted", waiting: true }] });
  await first.chat.post({}, { message: "x".repeat(100_000) });

  const reloaded = await start(first.chat);
  const long = { waiting: true, truncated: true };
  await reloaded.until({ outbox: [{ text: "second", waiting: true }, long] });
  expect(reloaded.now().turns).toEqual(first.now().turns);
  turn.send({ type: "done" });
  (await puppet.nextTurn()).send({ type: "done" });
  (await puppet.nextTurn()).send({ type: "done" });
  const turns = [{}, { prompt: "second" }, { prompt: "x".repeat(100_000), state: "done" }];
  await reloaded.until({ outbox: [], turns });
  expect((await first.chat.transcript()).queued).toBeUndefined();
});

test("a stop shows them as dropped, before and after a reload, until discarded", async () => {
  const first = await start();
  await first.startRun();
  await first.chat.post({}, { message: "second" });
  const reloaded = await start(first.chat);
  first.client.stop();
  await reloaded.until({ outbox: [{ text: "second", ...DROPPED }] });

  const later = await start(first.chat);
  expect(later.now().outbox).toMatchObject([{ text: "second", ...DROPPED }]);
  later.client.discard(later.now().outbox[0].id);
  await later.goOffline();
  later.line.mend();
  await later.until({ status: "open", outbox: [] });
});

test("a stop given offline drops what was typed before it, and not what is typed after", async () => {
  const { client, line, until, goOffline, startRun, prompts } = await start();
  await startRun();
  await goOffline();
  client.send("before");
  client.stop();
  client.send("after");
  await until({ isStopping: true, outbox: [DROPPED, { state: "queued" }] });
  line.mend();
  expect((await puppet.nextTurn()).body.message).toBe("after");
  await until({ isStopping: false, turns: [{ state: "stopped" }] });
  expect(await prompts()).toEqual(["first", "after"]);
});

test("a message and a stop that a dead line swallows end as dropped and stopped", async () => {
  const { client, line, until, goOffline, startRun, prompts } = await start();
  await startRun();
  line.deaden();
  client.send("lost");
  client.stop();
  await goOffline();
  line.mend();
  await until({ outbox: [DROPPED], turns: [{ state: "stopped" }] });
  expect(await prompts()).toEqual(["first"]);
});

test("a message that did arrive before a stop is not called dropped", async () => {
  const { client, line, until, goOffline } = await start();
  line.loseReplies();
  client.send("arrived");
  await puppet.nextTurn();
  await goOffline();
  client.stop();
  line.mend();
  await until({ outbox: [], turns: [{ prompt: "arrived", state: "stopped" }] });
});

test("an allow whose reply is lost is unconfirmed, and then what the gateway says", async () => {
  const { client, line, until, goOffline, hold } = await start();
  const { call, id } = await hold();
  line.loseReplies();
  const verdict = client.answer(id, { allow: true });
  expect(await call.ask(25)).toMatchObject({ status: "allowed" });
  await goOffline();
  await until({ answers: [{ authorizationId: id, state: "unconfirmed" }] });
  line.mend();
  expect(await verdict).toEqual({ allowed: true });
  await until({ answers: [], pending: [] });
});

test("an answer that may have been taken is never rejected as a refusal", async () => {
  const chat = await newChat(gateway);
  const token = vi.fn(() => chat.token);
  const { client, line, until, goOffline, hold } = await start(chat, { token });
  const { call, id } = await hold();
  line.loseReplies();
  const verdict = client.answer(id, { allow: true }).catch((error) => error);
  await call.ask(25);
  await goOffline();
  const stranger = await startGateway({ bundle: shopBundle() });
  onTestFinished(stranger.stop);
  line.mend(stranger.url);
  expect(await verdict).toMatchObject({ code: "unavailable", message: /may have been taken/ });
  await until({ status: "failed", answers: [{ state: "unconfirmed" }] });

  line.cut();
  line.mend(gateway.url);
  client.reconnect();
  await until({ answers: [], turns: [{ parts: [{ verdict: { allowed: true } }] }] });
});

test("an allow that was accepted stays answered when the connection fails", async () => {
  const { client, now, until, goOffline, hold } = await start();
  const { id } = await hold();
  client.answer(id, { allow: true }).catch(() => {});
  await until({ answers: [{ state: "accepted" }] });
  await goOffline();
  expect(now().answers).toEqual([{ authorizationId: id, allow: true, state: "accepted" }]);
});

test("a call that is stopped after its release has no result, until its late one comes", async () => {
  const live = await start();
  const { call, id } = await live.hold();
  await Promise.all([live.client.answer(id, { allow: true }), call.ask(25)]);
  live.client.stop();
  await live.until({ turns: [{ state: "stopped" }] });
  const reloaded = await start(live.chat);
  expect(reloaded.now().turns).toEqual(live.now().turns);
  expect(live.now().turns[0].parts[0]).not.toHaveProperty("result");

  await call.report("paid");
  const parts = [{ verdict: { allowed: true }, result: { output: "paid", isError: false } }];
  for (const { until } of [live, reloaded]) await until({ turns: [{ parts }] });
});

test.each(["call_0", ""])(
  "calls under the id %j each end with their own outcome",
  async (toolCallId) => {
    const { chat, client, until } = await start(await newChat(gateway));
    const run = await chat.attach();
    const amounts = [5, 20, 30, 40];
    const calls = amounts.map((amount) => run.attempt("refund_order", { amount }, { toolCallId }));
    const ids = [];
    for (const call of calls) ids.push((await call.ask()).authorizationId);
    await until({ pending: [{}, {}, {}] });

    await client.answer(ids[3], { allow: false });
    const denied = { verdict: { allowed: false }, result: { isError: true } };
    await until({ turns: [{ parts: [{}, {}, {}, denied] }] });
    for (const index of [2, 1]) {
      await Promise.all([client.answer(ids[index], { allow: true }), calls[index].ask(25)]);
    }
    for (const index of [2, 0, 1]) await calls[index].report(amounts[index]);
    const paid = [5, 20, 30].map((amount) => ({ input: { amount }, result: { output: amount } }));
    await run.end();
    await until({ turns: [{ parts: [...paid, denied] }] });
  },
);

test("a client that replaces its own socket has not left", async () => {
  const chat = await newChat(gateway, "graceless", { sub: randomUUID() });
  const { client, line, hold } = await start(chat, { pingIntervalMs: 500 });
  const { call, id } = await hold();
  const ready = new Promise((resolve) =>
    client.onFrame((frame) => frame.type === "ready" && resolve(frame)),
  );
  line.loseReplies();
  expect(await ready).toMatchObject({ pending: [{ authorizationId: id }] });
  client.close();
  expect(await call.ask(5)).toMatchObject({ status: "denied" });
});
