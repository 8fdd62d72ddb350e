// The gateway runs with a heap of 128 MB here, and dies past it.
import { afterEach, beforeEach, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { send } from "../support/request.ts";
import { newChat, SHOP_TOOLS, shopBundle } from "../support/shop.ts";

let gateway: Gateway;
let backend: Awaited<ReturnType<typeof startPuppetBackend>>;
beforeEach(async () => {
  backend = await startPuppetBackend();
  const tools = [...SHOP_TOOLS, { name: "search", effect: "read", runsAt: "provider" }];
  const agents = ["frames", "ai-sdk", "ag-ui"].map((protocol) => [
    protocol,
    { backend: { url: backend.url, protocol }, tools },
  ]);
  gateway = await startGateway({ bundle: shopBundle(Object.fromEntries(agents)) });
});
afterEach(async () => {
  await gateway.stop();
  backend.stop();
});

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const empties = (count) => `[${"{},".repeat(count - 1)}{}]`;
const TOO_MANY = "limit of 500,000 JSON values";
const SLOW = { timeout: 120_000 };

async function post(agent, fields: string) {
  const { token } = await newChat(gateway, agent);
  const body = `{"threadId":"t",${fields}}`;
  return send("POST", `${gateway.url}/v1/agents/${agent}/chat`, { token, body });
}

async function threadWith(outputs) {
  const socket = await (await newChat(gateway, "frames")).socket();
  socket.send({ type: "message", text: "first" });
  const events = outputs.flatMap((output, n) => [
    { type: "tool_call", tool: "search", toolCallId: `c${n}`, input: {} },
    { type: "tool_result", toolCallId: `c${n}`, output },
  ]);
  (await backend.nextTurn()).send(...events, { type: "done" });
  await socket.next("done");
  socket.frames.length = 0;
  return socket;
}

test("14 threads with 7 MB of history each start a slow turn at once", SLOW, async () => {
  // One character past Latin-1 doubles what a string takes.
  const outputs = times(35, (n) => `€${n}`.padEnd(200_000, "x"));
  const sockets = [];
  for (let n = 0; n < 14; n++) sockets.push(await threadWith(outputs));

  for (const socket of sockets) socket.send({ type: "message", text: "second" });
  for (const _ of sockets) expect((await backend.nextTurn()).body.messages).toHaveLength(37);
  expect((await gateway.request("GET", "/health")).status).toBe(200);
});

test("a history of 2.7 million stored values is read in part", SLOW, async () => {
  const socket = await threadWith(times(34, () => JSON.parse(empties(80_000))));
  socket.send({ type: "message", text: "second" });
  expect((await backend.nextTurn()).headers["countersign-history"]).toBe("truncated");
});

/** 3.9 MB, in 90,000 values. */
const realHistory = (agent) =>
  JSON.stringify(
    times(15_000, (n) => {
      const text = `€ ${n} `.padEnd(180, "word ");
      const content = agent === "ag-ui" ? { content: text } : { parts: [{ type: "text", text }] };
      return { id: `m${n}`, role: n % 2 ? "user" : "assistant", ...content };
    }),
  );

test.for(["ai-sdk", "ag-ui"])("24 slow %s turns keep no client's history", SLOW, async (agent) => {
  const fields = `"messages":${realHistory(agent)}`;
  const responses = [];
  for (let n = 0; n < 6; n++) {
    responses.push(...(await Promise.all(times(4, () => post(agent, fields)))));
    for (const _ of times(4, String)) {
      const turn = await backend.nextTurn();
      expect(turn.body.messages.length).toBe(15_000);
      turn.body = undefined;
    }
  }
  expect(responses.map(({ status }) => status)).toEqual(times(24, () => 200));
});

test("4 MB bodies of empty objects are refused", async () => {
  const fields = `"messages":${empties(1_390_000)}`;
  for (const response of await Promise.all(times(4, () => post("ai-sdk", fields)))) {
    expect(response.status).toBe(413);
    expect((await response.json()).error.message).toContain(TOO_MANY);
  }
});

test("so are a frame and a backend's event", async () => {
  const socket = await (await newChat(gateway, "frames")).socket();
  socket.send(`{"type":"message","body":{"messages":${empties(1_390_000)}}}`);
  expect((await socket.next("error")).message).toContain(TOO_MANY);

  socket.send({ type: "message", text: "first" });
  (await backend.nextTurn()).send(`{"type":"other","items":${empties(5_000_000)}}`);
  expect((await socket.next("error")).message).toContain(TOO_MANY);
});

test("each of 16 bodies just inside the limit is served, or told to come back", SLOW, async () => {
  const fields = `"messages":${empties(499_000)}`;
  const responses = await Promise.all(times(16, () => post("ai-sdk", fields)));
  const refused = responses.filter(({ status }) => status !== 200);
  expect(refused.length).toBeLessThan(16);
  for (const response of refused) {
    expect([response.status, response.headers.get("Retry-After")]).toEqual([429, "1"]);
    expect((await response.json()).error.message).toMatch(/limit of \d+ MiB/);
  }
  expect((await gateway.request("GET", "/health")).status).toBe(200);
});

test("so is each of 12 such frames", SLOW, async () => {
  const frame = `{"type":"message","id":"m","body":{"messages":${empties(499_000)}}}`;
  const chats = await Promise.all(times(12, () => newChat(gateway, "ai-sdk")));
  const sockets = await Promise.all(chats.map((chat) => chat.socket()));
  for (const socket of sockets) socket.send(frame);
  const replies = () => sockets.map(({ frames }) => frames.find(({ id }) => id === "m"));
  await expect.poll(() => replies().every(Boolean), { timeout: 60_000 }).toBe(true);
  const outcomes = new Set(replies().map(({ type, code }) => code ?? type));
  outcomes.delete("rate_limited");
  expect([...outcomes]).toEqual(["accepted"]);
  expect((await gateway.request("GET", "/health")).status).toBe(200);
});

test("a body that is wrong in 499,000 places is refused", async () => {
  const run = await (await newChat(gateway, "frames")).attach();
  const reply = await run.post("tools", `{"agent":"frames","tools":${empties(499_000)}}`);
  expect(reply.status).toBe(400);
  expect(reply.body.error.message).toContain("tools[0]: expected string");
});
