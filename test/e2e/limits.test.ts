// Each limit at its edge and one past it. Like every gateway of the tests, this one has a 128 MB heap.
import { once } from "node:events";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import WebSocket from "ws";
import { onRefunds, refundWith } from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { runWith } from "../support/run.ts";
import { newChat, shopBundle } from "../support/shop.ts";

const KiB = 1024;
const MiB = 1024 * KiB;

let gateway: Gateway;
let backend: Awaited<ReturnType<typeof startPuppetBackend>>;

beforeAll(async () => {
  backend = await startPuppetBackend();
  const assistant = {
    backend: { url: backend.url, protocol: "frames" },
    ifClosed: "wait",
    tools: refundWith({ editable: true }),
  };
  const loop = onRefunds("loop", "has(input.list) && input.list.exists(n, n)", { deny: "no" });
  gateway = await startGateway({ bundle: shopBundle({ assistant }, { restrictions: [loop] }) });
});
afterAll(async () => {
  await gateway.stop();
  backend.stop();
});

/** `value` with a `pad` that brings its JSON to exactly `bytes`. */
function padded(value: object, bytes: number) {
  const pad = "a".repeat(bytes - JSON.stringify({ ...value, pad: "" }).length);
  return { ...value, pad };
}

const nested = (depth: number) => JSON.parse("[".repeat(depth) + "]".repeat(depth));

/** What went wrong, or undefined if the call was released. */
async function refusalOf(tool: string, input: unknown, fields?: object) {
  const run = await (await newChat(gateway)).attach();
  const reply = await run.attempt(tool, input, fields).ask();
  return reply.status === "allowed" ? undefined : (reply.error?.message ?? reply.reason);
}

async function refusalOfFrame(frame: object) {
  const socket = await (await newChat(gateway)).socket();
  socket.send(frame);
  const reply = await socket.next(({ type }) => type === "accepted" || type === "error");
  if (reply.type === "error") return reply.message;
  (await backend.nextTurn()).send({ type: "done" });
  await socket.next("done");
  return undefined;
}

const LIMITS: Record<string, [number, string, (size: number) => Promise<string | undefined>]> = {
  "a chat request": [
    4 * MiB,
    "4 MiB",
    async (bytes) => {
      const chat = await newChat(gateway);
      const body = padded({ threadId: chat.threadId }, bytes);
      return (await chat.post({ "X-Agent-Stop": "1" }, body)).body.error?.message;
    },
  ],
  "a frame": [
    4 * MiB,
    "4 MiB",
    (bytes) => refusalOfFrame(padded({ type: "message", id: "m", text: "hi" }, bytes)),
  ],
  "a tool's input": [256 * KiB, "256 KiB", (bytes) => refusalOf("lookup_order", padded({}, bytes))],
  "a call's facts": [
    256 * KiB,
    "256 KiB",
    (bytes) => refusalOf("lookup_order", {}, { facts: padded({}, bytes) }),
  ],
  nesting: [64, "64 levels", (depth) => refusalOf("lookup_order", nested(depth - 1))],
  "a call's id": [
    4096,
    "4096 characters",
    (length) => refusalOf("lookup_order", {}, { toolCallId: "a".repeat(length) }),
  ],
  "a thread's id": [
    256,
    "256 characters",
    async (length) => {
      const chat = await newChat(gateway);
      const reply = await chat.post({ "X-Agent-Stop": "1" }, { threadId: "a".repeat(length) });
      return reply.body.error?.message;
    },
  ],
  "a condition's steps": [
    100_000,
    "100000 steps",
    async (steps) => {
      // Each turn of the loop is one step. Numbers are no booleans, so it fails either way.
      const reason = await refusalOf("refund_order", { amount: 1, list: Array(steps).fill(0) });
      return reason.includes("steps") ? reason : undefined;
    },
  ],
};

test.for(Object.entries(LIMITS))("%s may reach its limit, and no more", async ([, limit]) => {
  const [edge, name, attempt] = limit;
  expect(await attempt(edge)).toBeUndefined();
  expect(await attempt(edge + 1)).toContain(name);
});

test("64 parked calls of the largest input are all shown, and all settled", async () => {
  const chat = await newChat(gateway);
  const run = await chat.attach();
  const calls = Array.from({ length: 64 }, (_, n) =>
    run.attempt("refund_order", padded({ amount: 100 + n }, 256 * KiB)),
  );
  for (const call of calls) expect((await call.ask()).status).toBe("parked");

  // Node's own WebSocket takes no message of over 4 MB.
  const headers = { Authorization: `Bearer ${chat.token}` };
  const socket = new WebSocket(`${gateway.url}/chat?threadId=${chat.threadId}`, { headers });
  const [ready] = await once(socket, "message");
  const { pending } = JSON.parse(ready);
  expect(pending.map(({ input }) => input.amount)).toEqual(calls.map(({ input }) => input.amount));
  await run.end();
  await expect.poll(() => gateway.audit(chat.who.tenant, { kind: "denied" })).toHaveLength(64);
});

describe.for(["1e999", "-1e999", "9007199254740993"])("the number %s", (number) => {
  const withNumber = (value: object) => JSON.stringify(value).replace('"#"', number);

  test("is refused wherever a request could bring it", async () => {
    const chat = await newChat(gateway);
    const run = await chat.attach();
    const { authorizationId } = await run.attempt("refund_order", { amount: 240 }).ask();
    const { tenant } = chat.who;
    const call = { toolCallId: "c", attempt: "a", tool: "lookup_order", input: {} };
    const resource = { type: "audit", tenantId: tenant, attributes: { n: "#" } };
    const admin = gateway.adminToken;
    const requests = [
      [run.token, "POST /v1/run/calls", { ...call, facts: { n: "#" } }],
      [
        chat.token,
        `POST /v1/approvals/${authorizationId}`,
        { allow: true, input: { amount: "#" } },
      ],
      [chat.token, "POST /chat", { threadId: "t", message: "hi", extra: "#" }],
      [chat.token, "POST /v1/can", { action: "read", resource }],
      [admin, `PUT /v1/admin/tenants/${tenant}/members/a`, { roles: [], attributes: { n: "#" } }],
      [
        admin,
        "PUT /v1/admin/bundle",
        shopBundle({ a: { tools: refundWith({ inputSchema: { const: "#" } }) } }),
      ],
    ];
    for (const [token, route, body] of requests) {
      const reply = await gateway.request(...route.split(" "), { token, body: withNumber(body) });
      expect(JSON.stringify(reply.body.error), route).toMatch(/finite|2\^53|JSON can hold/);
    }
  });

  test("keeps its digits, as text, in what a tool returned", async () => {
    const chat = await newChat(gateway);
    const socket = await chat.socket();
    socket.send({ type: "message", text: "go" });
    const turn = await backend.nextTurn();
    const relayed = runWith(gateway, turn.runToken);
    await relayed.discover();
    const { toolCallId, ask } = relayed.attempt("lookup_order", {});
    await ask();
    turn.send(withNumber({ type: "tool_result", toolCallId, output: { id: "#" } }));
    expect((await socket.next("tool_result")).output).toEqual({ id: number });

    const attached = await chat.attach();
    const call = attached.attempt("lookup_order", {});
    await call.ask();
    await attached.post("results", withNumber({ attempt: call.attempt, output: ["#", 1e20] }));
    expect((await socket.next("tool_result")).output).toEqual([number, 1e20]);
  });
});
