import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type ConversationOptions, openConversation, type ServerFrame } from "countersign/client";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { type ExampleBackend, startExampleBackend } from "../support/example-backend.ts";
import { startFlakyLine } from "../support/flaky-line.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { attachRun, runWith } from "../support/run.ts";

let backend: ExampleBackend;
let gateway: Gateway;
let bundle: object;

beforeAll(async () => {
  gateway = await startGateway();
  backend = await startExampleBackend(gateway);
  const assistant = {
    backend: backend.settings,
    attach: { secret: "BACKEND_KEY" },
    authorizeTimeout: "2m",
    disconnectGrace: "1m",
    delegates: ["helper"],
    tools: [
      { name: "lookup_order", effect: "read" },
      {
        name: "refund_order",
        effect: "external-write",
        authorize: "input.amount > 10.0",
        editable: true,
      },
      { name: "delete_customer", effect: "destructive", authorize: true },
    ],
  };
  const permissions = [
    { action: "open", resourceType: "conversation" },
    { action: "execute", resourceType: "tool" },
  ];
  const restrictions = [
    {
      id: "second-pair-of-eyes",
      action: "execute",
      resourceType: "tool",
      ids: ["refund_order"],
      when: "input.amount > 1000.0",
      obligations: [{ kind: "requires-approval", approvers: { roles: ["support"] } }],
    },
  ];
  const agents = { assistant, helper: { tools: assistant.tools } };
  const roles = { support: { permissions } };
  bundle = { version: 1, defaultAgent: "assistant", agents, roles, restrictions };
  await gateway.publish(bundle);
});

afterAll(async () => {
  await gateway?.stop();
  await backend?.stop();
});

const supportToken = (claims = {}) => gateway.token({ roles: ["support"], ...claims });

async function start(options: Partial<ConversationOptions> = {}) {
  const { threadId = randomUUID() } = options;
  const line = await startFlakyLine(gateway.url);
  const client = openConversation({ url: line.url, threadId, token: supportToken, ...options });
  const frames: ServerFrame[] = [];
  client.onFrame((frame) => frames.push(frame));
  onTestFinished(() => {
    client.close();
    line.stop();
  });
  const now = client.getSnapshot;
  const until = (expected: object) => expect.poll(now).toMatchObject(expected);
  async function hold(amount: number) {
    client.send(`Refund ${amount} on A-1`);
    await until({ pending: [{ input: { amount } }] });
    return now().pending[0].authorizationId;
  }
  async function goOffline() {
    line.cut();
    await until({ status: "reconnecting" });
  }
  async function attach() {
    await until({ status: "open" });
    return attachRun(gateway, { token: await supportToken(), agent: "assistant", threadId });
  }
  return { client, frames, line, threadId, now, until, hold, goOffline, attach };
}

test("an allowed call runs once, and its turn tells the whole story", async () => {
  const { client, now, until, hold } = await start({ agent: "assistant" });
  const before = await backend.refunds();
  const id = await hold(240);
  const held = now();
  const copy = structuredClone(held);

  expect(await client.answer(id, { allow: true })).toEqual({ allowed: true });
  await until({ pending: [], outbox: [], turns: [{ state: "done" }] });
  expect(now().turns[0]).toMatchObject({
    prompt: "Refund 240 on A-1",
    parts: [
      { type: "text" },
      { tool: "refund_order", verdict: { allowed: true }, result: { output: { amount: 240 } } },
      { text: expect.stringContaining("I refunded $240.00") },
    ],
  });
  expect(await backend.refunds()).toEqual([...before, 240]);
  expect(held).toEqual(copy);
});

test("a denial resolves with its reason, and a late or stray answer rejects with the cause", async () => {
  const { client, now, hold } = await start();
  const id = await hold(241);
  expect(await client.answer(id, { allow: false, note: "too much" })).toEqual({
    allowed: false,
    code: "denied_by_person",
    reason: "a person denied this call: too much",
  });
  await expect(client.answer(id, { allow: true })).rejects.toMatchObject({ code: "conflict" });
  const stray = client.answer(`auth_${"0".repeat(32)}`, { allow: true });
  await expect(stray).rejects.toMatchObject({ code: "not_found" });
  expect(now()).toMatchObject({ status: "open", error: undefined });
  expect(await backend.refunds()).not.toContain(241);
});

test("a client opened during a wait has the same turns and the open approval request", async () => {
  const first = await start();
  const id = await first.hold(242);
  const second = await start({ threadId: first.threadId });
  await second.until({ pending: [{ authorizationId: id }] });
  expect(second.now().turns).toEqual(first.now().turns);

  await second.client.answer(id, { allow: true });
  await first.until({ pending: [], turns: [{ state: "done" }] });
  await expect.poll(() => second.now().turns).toEqual(first.now().turns);

  second.client.send("Look up A-1");
  await first.until({ turns: [{}, { prompt: "Look up A-1", state: "done" }] });
});

test("frames missed offline come once, and an approval request settled meanwhile is never shown", async () => {
  const away = await start();
  const other = await start({ threadId: away.threadId });
  await away.until({ status: "open" });
  await away.goOffline();
  let mostPending = 0;
  away.client.subscribe(() => {
    mostPending = Math.max(mostPending, away.now().pending.length);
  });
  await other.client.answer(await other.hold(243), { allow: false });
  await other.until({ turns: [{ state: "done" }] });

  away.line.mend();
  await expect.poll(() => away.now().turns).toEqual(other.now().turns);
  const ofRuns = (frames: ServerFrame[]) =>
    frames.filter(({ type }) => type !== "ready" && type !== "accepted");
  expect(ofRuns(away.frames).map(({ seq }) => seq)).toEqual(
    ofRuns(other.frames).map(({ seq }) => seq),
  );
  expect(mostPending).toBe(0);
});

test("an answer and a message given offline are delivered, once each", async () => {
  const { client, line, until, hold, goOffline } = await start();
  const id = await hold(244);
  await goOffline();
  const verdict = client.answer(id, { allow: true });
  client.send("Look up A-1");
  await until({ outbox: [{ state: "queued" }] });

  line.mend();
  expect(await verdict).toEqual({ allowed: true });
  await until({ outbox: [], turns: [{ state: "done" }, { prompt: "Look up A-1", state: "done" }] });
  expect((await backend.refunds()).filter((amount) => amount === 244)).toHaveLength(1);
});

test("a dead line is noticed: its answer and its message are sent again", async () => {
  const { client, line, until, hold } = await start({ pingIntervalMs: 1000 });
  const id = await hold(245);
  line.deaden();
  const verdict = client.answer(id, { allow: true });
  client.send("Refund 1 on A-1");
  expect(await verdict).toEqual({ allowed: true });
  await until({
    outbox: [],
    turns: [{ state: "done" }, { prompt: "Refund 1 on A-1", state: "done" }],
  });
  expect((await backend.refunds()).filter((amount) => amount === 1)).toHaveLength(1);
});

test("a token that expires during a wait is renewed on the same socket", async () => {
  const token = () => supportToken({ expiresInSeconds: 3 });
  const { client, frames, until, hold } = await start({ token });
  const id = await hold(246);
  await sleep(3500);
  expect(await client.answer(id, { allow: true })).toEqual({ allowed: true });
  client.send("Look up A-1");
  await until({ turns: [{ state: "done" }, { state: "done" }] });
  expect(frames.filter(({ type }) => type === "ready" || type === "error")).toHaveLength(1);
});

test("a token that expired unnoticed costs neither an answer nor a later run", async () => {
  // By its claims the first token has an hour, as it seems to on a device whose clock is behind.
  const shortFirst = () => {
    const first = supportToken({ expiresInSeconds: 3, iat: undefined });
    return vi.fn(supportToken).mockReturnValueOnce(first);
  };
  const clock = vi.spyOn(Date, "now");
  onTestFinished(() => clock.mockRestore());
  const tokens = [shortFirst(), shortFirst()];
  const threadId = randomUUID();
  clock.mockImplementation(() => performance.timeOrigin + performance.now() - 3_600_000);
  const answering = await start({ threadId, token: tokens[0] });
  const watching = await start({ threadId, token: tokens[1] });
  await Promise.all([answering, watching].map(({ until }) => until({ status: "open" })));
  clock.mockRestore();
  const id = await answering.hold(247);
  await sleep(3000);

  expect(await answering.client.answer(id, { allow: true })).toEqual({ allowed: true });
  expect(answering.frames).toContainEqual(expect.objectContaining({ code: "unauthorized" }));
  answering.client.send("Look up A-1");
  await watching.until({ turns: [{ state: "done" }, { prompt: "Look up A-1", state: "done" }] });
  expect(watching.frames.filter(({ type }) => type === "ready")).toHaveLength(2);
});

test.each([
  ["forbidden", () => ({ token: () => gateway.token() })],
  ["unauthorized", () => ({ token: () => supportToken({ expiresInSeconds: -60 }) })],
  ["unauthorized", () => ({ token: "not a token" })],
  ["not_found", () => ({ agent: "nobody" })],
])("a refusal is reported as %s instead of being retried", async (code, options) => {
  const { until } = await start(options());
  await until({ status: "failed", error: { code } });
});

test("after a refusal, reconnect() carries on with what was typed", async () => {
  const token = vi.fn(supportToken).mockResolvedValueOnce("signed out");
  const { client, until } = await start({ token });
  client.send("Look up A-1");
  await until({ status: "failed", outbox: [{ state: "queued" }] });
  client.reconnect();
  await until({ status: "open", error: undefined, turns: [{ state: "done" }] });
});

test("a token function that fails is named, and asked again", async () => {
  const token = vi.fn(supportToken).mockRejectedValue(new Error("the provider is down"));
  const { until } = await start({ token });
  await until({ status: "reconnecting", error: { message: expect.stringContaining("token") } });
  token.mockImplementation(supportToken);
  await until({ status: "open", error: undefined });
});

test("a refused message stays in the outbox with the cause, and an oversized one throws", async () => {
  const { client, until } = await start();
  client.send("");
  await until({ outbox: [{ state: "refused", error: { code: "invalid_input" } }], turns: [] });
  expect(() => client.send("x".repeat(4 * 1024 * 1024))).toThrow("limit of 4 MiB");
});

test("stop denies the held call and ends the turn", async () => {
  const { client, until, hold } = await start();
  await hold(248);
  client.stop();
  const parts = [{ type: "text" }, { verdict: { allowed: false, code: "run_ended" } }];
  await until({ pending: [], turns: [{ state: "stopped", parts }] });
});

test("calls that share an id each get their own outcome", async () => {
  const { client, until, attach } = await start();
  const run = await attach();
  const held = await run.attempt("refund_order", { amount: 240 }, { toolCallId: "call_0" }).ask();
  const free = run.attempt("refund_order", { amount: 5 }, { toolCallId: "call_0" });
  await free.ask();
  await free.report("five");
  const parts = [{ input: { amount: 240 } }, { input: { amount: 5 }, result: { output: "five" } }];
  await until({ pending: [{ input: { amount: 240 } }], turns: [{ parts }] });

  await client.answer(held.authorizationId, { allow: false });
  await until({ turns: [{ parts: [{ result: { isError: true } }, parts[1]] }] });
});

test("a reload knows how each run ended, and which is still open", async () => {
  const first = await start();
  first.client.send("Look up A-1");
  await first.until({ turns: [{ state: "done" }] });
  await first.hold(251);
  first.client.stop();
  await first.until({ turns: [{}, { state: "stopped" }] });
  await first.hold(252);
  const second = await start({ threadId: first.threadId });
  await second.until({ turns: [{ state: "done" }, { state: "stopped" }, { state: "running" }] });
});

test("a message that a stop drops from the queue is reported", async () => {
  const { client, until, hold } = await start();
  await hold(253);
  client.send("Look up A-1");
  client.stop();
  await until({
    outbox: [{ state: "refused", error: { code: "conflict" } }],
    turns: [{ state: "stopped" }],
  });
});

test("a delegate's approval request reaches the person, and its end does not end the turn", async () => {
  const { client, now, until, attach, threadId } = await start();
  const run = await attach();
  const child = runWith(
    gateway,
    (await run.post("children", { agent: "helper" })).body.runToken,
    "helper",
  );
  await child.discover();
  const { authorizationId } = await child.attempt("delete_customer", {}).ask();
  await until({ pending: [{ authorizationId, agent: "helper" }] });
  await client.answer(authorizationId, { allow: false });
  await child.end();
  await run.attempt("lookup_order", {}).ask();
  const parts = [{ agent: "helper", verdict: { allowed: false } }, { tool: "lookup_order" }];
  await until({ pending: [], turns: [{ runId: run.runId, state: "running", parts }] });
  const reloaded = await start({ threadId });
  await reloaded.until({ turns: [{ runId: now().turns[0].runId, state: "running", parts }] });
});

test("an allow that leaves the call to others settles, as does an edit that is asked about again", async () => {
  const { client, now, until, attach } = await start();
  const call = (await attach()).attempt("refund_order", { amount: 2000 });
  const { authorizationId: first } = await call.ask();
  await until({ pending: [{ editable: true, asksRequester: true, approvedBy: [] }] });
  const waiting = { allowed: false, waiting: true };
  expect(await client.answer(first, { allow: true })).toEqual(waiting);
  expect(await client.answer(first, { allow: true })).toEqual(waiting);
  expect(now().pending).toMatchObject([{ approvedBy: ["user-1"] }]);

  expect(await client.answer(first, { allow: true, input: { amount: 1500 } })).toEqual(waiting);
  await until({
    pending: [{ replaces: first }],
    turns: [{ parts: [{ input: { amount: 1500 } }] }],
  });
  const verdict = client.answer(now().pending[0].authorizationId, {
    allow: true,
    input: { amount: 50 },
  });
  await call.ask(25);
  expect(await verdict).toEqual({ allowed: true });
  await until({ pending: [], turns: [{ parts: [{ input: { amount: 50 }, edited: true }] }] });
});

test("an erased conversation starts afresh", async () => {
  const blank = await startGateway({ bundle, issuer: gateway.issuer });
  onTestFinished(blank.stop);
  const { client, line, until, hold, goOffline } = await start();
  const id = await hold(249);
  await goOffline();
  const verdict = client.answer(id, { allow: true });
  line.mend(blank.url);
  await expect(verdict).rejects.toMatchObject({ code: "not_found" });
  await until({ status: "open", turns: [], pending: [] });
});

test("close rejects the answers that are still under way", async () => {
  const { client, now, hold, goOffline } = await start();
  const id = await hold(250);
  await goOffline();
  const verdict = client.answer(id, { allow: true });
  client.close();
  await expect(verdict).rejects.toThrow("closed");
  expect(now().status).toBe("closed");
});
