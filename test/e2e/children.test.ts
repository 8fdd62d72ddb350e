import { afterAll, beforeAll, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { type RawRun, runWith } from "../support/run.ts";
import { newChat, shopBundle } from "../support/shop.ts";

let gateway: Gateway;
let backend: Awaited<ReturnType<typeof startPuppetBackend>>;
const refund = { name: "refund_order", effect: "external-write" };
const agents = {
  gated: { tools: [{ ...refund, authorize: true }] },
  free: { tools: [refund], delegates: ["gated"] },
};
beforeAll(async () => {
  backend = await startPuppetBackend();
  const assistant = {
    backend: { url: backend.url, protocol: "frames" },
    delegates: ["free", "gated"],
  };
  gateway = await startGateway({ bundle: shopBundle({ assistant, ...agents }) });
});
afterAll(async () => {
  await gateway.stop();
  backend.stop();
});

async function childOf(parent: RawRun, agent: string) {
  const child = runWith(gateway, (await parent.post("children", { agent })).body.runToken, agent);
  await child.discover();
  return child;
}

async function startRun() {
  const chat = await newChat(gateway);
  const socket = await chat.socket();
  socket.send({ type: "message", text: "first" });
  const turn = await backend.nextTurn();
  return { chat, socket, turn, parent: runWith(gateway, turn.runToken) };
}

test("a delegate has its own tools and gates, and inherits none", async () => {
  const { parent } = await startRun();
  const free = await childOf(parent, "free");
  expect((await free.attempt("refund_order", { amount: 240 }).ask()).status).toBe("allowed");
  expect((await free.attempt("lookup_order", {}).ask()).code).toBe("not_discovered");
  const gated = await childOf(free, "gated");
  expect((await gated.attempt("refund_order", { amount: 1 }).ask()).status).toBe("parked");
});

test("its request reaches the person on the parent's conversation, also after a reload", async () => {
  const { chat, socket, parent } = await startRun();
  const call = (await childOf(parent, "gated")).attempt("refund_order", { amount: 1 });
  const { authorizationId } = await call.ask();
  const question = { authorizationId, agent: "gated", rootRunId: expect.stringMatching(/^run_/) };
  expect(await socket.next("tool_authorization")).toMatchObject(question);
  expect((await chat.socket()).ready.pending).toMatchObject([question]);
  await chat.answer(authorizationId);
  expect((await call.ask()).status).toBe("allowed");
});

test("it ends with its parent, whose `done` comes last", async () => {
  const { socket, turn, parent } = await startRun();
  const child = await childOf(await childOf(parent, "free"), "gated");
  const call = child.attempt("refund_order", { amount: 1 });
  await call.ask();
  turn.send({ type: "done" });
  expect((await call.ask(25)).code).toBe("run_ended");
  await socket.next((frame) => frame.type === "done" && !frame.agent);
  const ends = socket.frames.filter(({ type }) => type === "done");
  expect(ends.map(({ agent }) => agent)).toEqual(["gated", "free", undefined]);
  expect((await parent.post("children", { agent: "free" })).status).toBe(401);
});

test("steering denies its call, which stays out of the parent's history", async () => {
  const { chat, socket, turn, parent } = await startRun();
  const call = (await childOf(parent, "gated")).attempt("refund_order", { amount: 1 });
  await call.ask();
  socket.send({ type: "message", text: "second" });
  expect((await call.ask(25)).code).toBe("denied_by_person");
  turn.send({ type: "done" });
  expect((await backend.nextTurn()).body.messages).toMatchObject([
    { text: "first" },
    { text: "second" },
  ]);
  expect((await chat.transcript()).messages[1]).toMatchObject({ agent: "gated", isError: true });
});

test("an agent that is not a delegate is refused, and that is audited", async () => {
  const { chat, parent } = await startRun();
  const reply = await (await childOf(parent, "gated")).post("children", { agent: "free" });
  expect(reply).toMatchObject({
    status: 403,
    body: { error: { message: expect.stringContaining("agents.gated.delegates") } },
  });
  await expect.poll(chat.story).toEqual(["denied:no_permission"]);
});

test.for([
  ["is unknown", { delegates: ["gatd"] }, 'did you mean "gated"'],
  [
    "could never ask",
    { delegates: ["free"], tools: [{ name: "lookup_order", effect: "read" }], emit: ["done"] },
    "tool_authorization",
  ],
] as const)("a bundle whose delegate %s is refused", async ([, assistant, cause]) => {
  const body = shopBundle({ assistant, ...agents });
  const reply = await gateway.request("PUT", "/v1/admin/bundle", {
    token: gateway.adminToken,
    body,
  });
  expect(reply.body.error.details).toMatchObject([{ message: expect.stringContaining(cause) }]);
});
