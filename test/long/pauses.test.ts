import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { colleague, needs, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { connectMcp, jsonResult, startMcpServer } from "../support/mcp.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { attachRun, runWith } from "../support/run.ts";
import { newChat } from "../support/shop.ts";

let gateway: Gateway;
let puppet;
let upstream;

beforeAll(async () => {
  puppet = await startPuppetBackend();
  upstream = await startMcpServer(["refund_order"], () => jsonResult({ paid: true }));
  const backend = { url: puppet.url, protocol: "frames" };
  const deferring = { deferAfter: "10m", authorizeTimeout: "24h" };
  const agents = {
    assistant: deferring,
    relayed: { backend, showMessage: true },
    woken: { backend, ...deferring, deferAfter: "0s", tools: refundWith({ match: "refund_*" }) },
    served: { mcp: [{ name: "shop", url: upstream.url }] },
    watched: { mode: "observe" },
  };
  const bundle = officeBundle(agents, {
    restrictions: [onRefunds("large", "input.amount > 1000.0", needs(["manager"]))],
  });
  gateway = await startGateway({ bundle });
});
afterAll(() => Promise.all([gateway.stop(), puppet.stop(), upstream.stop()]));

const administer = (method, tenantId, body?) =>
  gateway.request(method, `/v1/admin/pauses/${tenantId}`, { token: gateway.adminToken, body });
const pause = (tenantId, scope = {}) =>
  administer("PUT", tenantId, { reason: "an incident", tenantId, ...scope });

/** Straight into D1, as another isolate would write it. Local workerd has one, which would know at once. */
async function pauseElsewhere(tenantId) {
  const since = new Date().toISOString();
  const pauses = [
    {
      name: tenantId,
      reason: "an incident",
      tenantId,
      owner: "administrator",
      by: "ADMIN_TOKEN",
      since,
    },
  ];
  const { db } = gateway;
  await db.batch([
    db
      .prepare("INSERT INTO changes VALUES (NULL, ?, 'pauses', '*', '*', NULL, ?, 0)")
      .bind(randomUUID(), since),
    db
      .prepare("INSERT INTO pieces SELECT max(version), 'json', 0, ? FROM changes")
      .bind(JSON.stringify(pauses)),
  ]);
  return Date.now();
}

test("under load, no call that is made 5 s after a pause runs, and lifting it loses no request", async () => {
  const tenant = `tenant-${randomUUID()}`;
  const token = await gateway.token({ tenant, sub: "user-1", roles: ["support"] });
  const attach = (threadId) => attachRun(gateway, { token, threadId });
  const tokens = await Promise.all(
    Array.from({ length: 16 }, (_, n) =>
      gateway.token({ tenant, sub: `busy-${n}`, roles: ["support"] }),
    ),
  );
  const waiting = await Promise.all(
    Array.from({ length: 40 }, async (_, n) => {
      const call = (await attach(`waiting-${n}`)).attempt(
        "refund_order",
        { amount: 240 },
        { canDefer: true },
      );
      await call.ask();
      return call;
    }),
  );
  const calls = [];
  let stopAt = Date.now() + 60_000;
  const load = tokens.map(async (token, n) => {
    const run = await attachRun(gateway, {
      token,
      threadId: "t",
      agent: n % 2 ? "assistant" : "watched",
    });
    while (Date.now() < stopAt) {
      const sentAt = Date.now();
      calls.push({ sentAt, ...(await run.attempt("refund_order", { amount: 1 }).ask()) });
      await sleep(15);
    }
  });
  const held = waiting.map(async (call) => ({ ...(await call.ask(25)), at: Date.now() }));
  await sleep(1500);

  const pausedAt = await pauseElsewhere(tenant);
  stopAt = pausedAt + 6000;
  await Promise.all(load);
  const replies = await Promise.all(held);
  const late = calls.filter(({ sentAt }) => sentAt >= pausedAt + 5000);
  const allowed = calls.filter(({ status }) => status === "allowed");
  expect([...new Set(late.map(({ code }) => code))]).toEqual(["paused"]);
  expect([...new Set(replies.map(({ status }) => status))]).toEqual(["deferred"]);
  const lastAllowedMs = Math.max(...allowed.map(({ sentAt }) => sentAt)) - pausedAt;
  const lastRunEndedMs = Math.max(...replies.map(({ at }) => at)) - pausedAt;
  console.log(
    JSON.stringify({ calls: calls.length, allowed: allowed.length, lastAllowedMs, lastRunEndedMs }),
  );

  await administer("DELETE", tenant);
  const me = await colleague(gateway, tenant, "user-1", []);
  expect((await me.inbox()).approvals).toHaveLength(40);
  for (const [n, { authorizationId }] of replies.entries()) {
    await me.answer(authorizationId);
    const claim = (await attach(`waiting-${n}`)).attempt(
      "refund_order",
      { amount: 240 },
      { canDefer: true },
    );
    expect((await claim.ask()).status).toBe("allowed");
  }
});

async function startTurn(agent, text = "Refund it") {
  const chat = await newChat(gateway, agent);
  const socket = await chat.socket();
  socket.send({ type: "message", text });
  const turn = await puppet.nextTurn();
  const run = runWith(gateway, turn.runToken, agent);
  await run.discover();
  return { chat, socket, turn, run, tenant: chat.who.tenant };
}

test("a relayed run that makes no call is ended too: its backend is hung up on, and its queue dropped", async () => {
  const { chat, socket, turn, tenant } = await startTurn("relayed");
  socket.send({ type: "message", id: "queued", text: "And then this" });
  await socket.next("accepted");
  await pauseElsewhere(tenant);
  expect(await socket.next("error")).toMatchObject({
    code: "paused",
    message: "paused by an operator: an incident",
  });
  await turn.closed;
  expect((await chat.transcript()).queued).toMatchObject([{ id: "queued", dropped: true }]);
});

test.for(["refund_order", "refund_gift"])(
  "a backend is not woken for an approved %s during a pause, and is after it",
  async (tool) => {
    const { turn, run, tenant } = await startTurn("woken");
    await run.post("tools", { agent: "woken", tools: [tool] });
    const { authorizationId, callId } = await run
      .attempt(tool, { amount: 240 }, { canDefer: true })
      .ask();
    turn.send({ type: "done", text: "" });
    await pause(tenant, { tool: "refund_order" });
    await (await colleague(gateway, tenant, "user-1", [])).answer(authorizationId);

    const woken = puppet.nextTurn();
    // Long enough for more tries than a backend that ignores its call would get.
    expect(await Promise.race([woken, sleep(4500, "asleep")])).toBe("asleep");
    await administer("DELETE", tenant);
    expect((await woken).body.resume).toMatchObject([{ callId }]);
    (await woken).response.destroy();
    await (await colleague(gateway, tenant, "user-1", [])).answer(authorizationId, {
      allow: false,
    });
  },
);

test("an approved MCP call waits out a pause, and runs once", async () => {
  const chat = await newChat(gateway, "served");
  const client = await connectMcp("2025", gateway.url, "served", (await chat.attach()).token);
  onTestFinished(client.close);
  const me = await colleague(gateway, chat.who.tenant, "user-1", []);
  const calling = client.call("refund_order", { amount: 240 });
  await expect.poll(async () => (await me.inbox()).approvals).toHaveLength(1);
  await pause(chat.who.tenant, { tool: "refund_order" });
  await me.answer((await me.inbox()).approvals[0].authorizationId);
  expect(await Promise.race([calling, sleep(2500, "waiting")])).toBe("waiting");
  await administer("DELETE", chat.who.tenant);
  expect((await calling).structuredContent).toEqual({ paid: true });
  expect(upstream.calls).toHaveLength(1);
});

test("under showMessage an approver sees the start of the user's message, and otherwise none", async () => {
  const shown = [];
  for (const agent of ["relayed", "woken"]) {
    const { run, turn, tenant } = await startTurn(agent, `Refund it. ${"x".repeat(3000)}`);
    await run.attempt("refund_order", { amount: 2000 }).ask();
    shown.push(
      (await (await colleague(gateway, tenant, "m1", ["manager"])).inbox()).approvals[0].message,
    );
    turn.response.destroy();
  }
  expect(shown).toEqual([`Refund it. ${"x".repeat(1988)}…`, undefined]);
});

test("a user can stop and deny by every route, though they are paused and may no longer open the conversation", async () => {
  const { chat, socket, run, tenant } = await startTurn("relayed");
  const calls = [241, 242, 243, 244].map((amount) => run.attempt("refund_order", { amount }));
  const ids = [];
  for (const call of calls) ids.push((await call.ask()).authorizationId);
  const restrictions = [
    { id: "shut", action: "open", resourceType: "conversation", deny: "Shut." },
  ];
  await gateway.request("PUT", `/v1/admin/tenants/${tenant}/policy`, {
    token: gateway.adminToken,
    body: { restrictions },
  });
  await pause(tenant, { tool: "refund_order" });
  const me = await colleague(gateway, tenant, "user-1", []);

  expect([(await chat.answer(ids[0])).status, (await me.answer(ids[0])).status]).toEqual([
    403, 403,
  ]);
  expect((await chat.answer(ids[0], "deny")).status).toBe(204);
  expect((await me.answer(ids[1], { allow: false })).status).toBe(204);
  socket.send({ type: "answer", id: "no", authorizationId: ids[2], allow: false });
  await socket.next("accepted");
  expect((await chat.post({ "X-Agent-Stop": "1" })).status).toBe(204);
  const codes = await Promise.all(calls.map(async (call) => (await call.ask()).code));
  expect(codes).toEqual([...Array(3).fill("denied_by_person"), "run_ended"]);
});
