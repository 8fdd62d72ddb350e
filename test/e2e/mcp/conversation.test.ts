import { setTimeout as sleep } from "node:timers/promises";
import { createMCPClient } from "@ai-sdk/mcp";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { type Gateway, startGateway } from "../../support/gateway.ts";
import {
  connectMcp,
  jsonResult,
  type McpTestServer,
  REVISIONS,
  startMcpServer,
} from "../../support/mcp.ts";
import { startPuppetBackend } from "../../support/puppet-backend.ts";
import { newChat, shopBundle } from "../../support/shop.ts";

const REFUND = { orderId: "A-1", amount: 240 };
const interrupted: string[] = [];
let gateway: Gateway;
let server: McpTestServer;
let backend: Awaited<ReturnType<typeof startPuppetBackend>>;

beforeAll(async () => {
  backend = await startPuppetBackend();
  server = await startMcpServer(["lookup_order", "refund_order"], async ({ input }, request) => {
    const progressToken = request._meta.progressToken;
    const params = { progressToken, progress: 0, total: 1, message: "working" };
    await request.notify({ method: "notifications/progress", params });
    await sleep(input.takesMs ?? 0, undefined, { signal: request.signal }).catch(() =>
      interrupted.push(input.orderId),
    );
    return jsonResult(input);
  });
  const mcp = [{ name: "shop", url: server.url }];
  const bundle = shopBundle({
    assistant: { mcp },
    hasty: { mcp, mcpTimeout: "1s" },
    relayed: { mcp, backend: { url: backend.url, protocol: "frames" } },
  });
  gateway = await startGateway({ bundle });
});
afterAll(() => Promise.all([gateway?.stop(), server?.stop(), backend?.stop()]));

async function open(revision, agent = "assistant", claims = {}) {
  const chat = await newChat(gateway, agent, claims);
  const socket = await chat.socket();
  if (agent === "relayed") socket.send({ type: "message", text: "go" });
  const turn = agent === "relayed" ? await backend.nextTurn() : undefined;
  const token = turn?.runToken ?? (await chat.attach()).token;
  const client = await connectMcp(revision, gateway.url, agent, token);
  await client.list();
  const ran = () => server.calls.filter(({ tenant }) => tenant === chat.who.tenant);
  return { chat, socket, turn, token, client, ran };
}

/** One message of a 2025 client, in a session of the test's choosing. */
function post(token, session, message) {
  return fetch(`${gateway.url}/v1/agents/assistant/mcp`, {
    method: "POST",
    headers: {
      Authorization: `Bearer ${token}`,
      Accept: "application/json, text/event-stream",
      "Mcp-Session-Id": session,
    },
    body: JSON.stringify({ jsonrpc: "2.0", ...message }),
  });
}
const CALL = { id: 1, method: "tools/call", params: { name: "refund_order", arguments: REFUND } };
const CANCEL = { method: "notifications/cancelled", params: { requestId: 1 } };

describe("slow tools", () => {
  test("a released tool outlasts mcpTimeout", async () => {
    const { client } = await open("2025", "hasty");
    expect(await client.call("lookup_order", { takesMs: 1500 })).toMatchObject({ isError: false });
  });

  const slow = { timeout: 90_000, skip: !process.env.CI };
  test("a released tool outlasts the SDK's 60 s timeout", slow, async () => {
    const { client } = await open("stateless");
    const result = await client.call("lookup_order", { takesMs: 62_000 }, { timeout: 80_000 });
    expect(result).toMatchObject({ isError: false, structuredContent: { takesMs: 62_000 } });
  });
});

describe.for(REVISIONS)("a %s client", (revision) => {
  test("hears rising progress while a call is parked, and then the tool's own", async () => {
    const { client, socket, chat } = await open(revision);
    const heard = [];
    const input = { ...REFUND, takesMs: 50 };
    const result = client.call("refund_order", input, { onprogress: (it) => heard.push(it) });
    await expect.poll(() => heard[0]?.message).toContain("waiting for a person");
    await chat.answer((await socket.next("tool_authorization")).authorizationId);
    await result;
    expect(heard.map(({ progress }) => progress)).toEqual(heard.map((_, index) => index));
    expect(heard.at(-1)).toMatchObject({ message: "working", total: heard.length });
    await expect
      .poll(chat.story)
      .toEqual([
        "obligation:requires-approval",
        "approved",
        "allowed_write:external-write",
        "executed:succeeded",
      ]);
  });

  test("waits no longer than mcpTimeout, and the request and the reason say so", async () => {
    const { client, socket } = await open(revision, "hasty");
    const { content, isError } = await client.call("refund_order", REFUND);
    expect(await socket.next("tool_authorization")).toMatchObject({ expiresInSeconds: 1 });
    const reason = "nobody authorized this call within 1s";
    expect([JSON.parse(content[0].text), isError]).toEqual([{ authorized: false, reason }, true]);
  });

  test("that cancels a running tool has its server told", async () => {
    const { client, chat, ran } = await open(revision);
    const abort = new AbortController();
    const input = { orderId: revision, takesMs: 20_000 };
    client.call("lookup_order", input, { signal: abort.signal }).catch(() => {});
    await expect.poll(ran).toHaveLength(1);
    abort.abort();
    await expect.poll(() => interrupted, { timeout: 10_000 }).toContain(revision);
    await expect.poll(chat.story).toEqual(["executed:failed"]);
  });

  test("withdraws its request by closing", async () => {
    const { client, socket, chat, ran } = await open(revision);
    client.call("refund_order", REFUND).catch(() => {});
    const { authorizationId } = await socket.next("tool_authorization");
    await client.close();
    expect(await socket.next("signal", 4000)).toMatchObject({ allowed: false, code: "run_ended" });
    expect((await chat.answer(authorizationId)).status).toBe(409);
    expect(ran()).toEqual([]);
  });

  test("that runs into its own timeout has nothing run by a later Allow", async () => {
    const { client, socket, chat, ran } = await open(revision);
    const gaveUp = client.call("refund_order", REFUND, { timeout: 2000 }).catch(String);
    const { authorizationId } = await socket.next("tool_authorization");
    expect(await gaveUp).toMatch(/timed out/i);
    expect(await socket.next("signal")).toMatchObject({ allowed: false, code: "run_ended" });
    expect((await chat.answer(authorizationId)).status).toBe(409);
    expect(ran()).toEqual([]);
  });

  test("that closes just before the person allows has nothing run", async () => {
    const { client, socket, ran } = await open(revision);
    client.call("refund_order", REFUND).catch(() => {});
    const { authorizationId } = await socket.next("tool_authorization");
    await client.close();
    socket.send({ type: "answer", authorizationId, allow: true });
    expect(await socket.next("signal")).toMatchObject({ allowed: false, code: "run_ended" });
    expect(ran()).toEqual([]);
  });
});

test("a cancellation ends its own session's call, though another has the same id", async () => {
  const { token, socket, chat, ran } = await open("2025");
  const first = await post(token, "one", CALL);
  const cancelled = await socket.next("tool_authorization");
  const second = await post(token, "two", CALL);
  const kept = await socket.next("tool_authorization");
  expect((await post(token, "one", CANCEL)).status).toBe(202);
  expect((await chat.answer(cancelled.authorizationId)).status).toBe(409);
  expect((await chat.answer(kept.authorizationId)).status).toBe(204);
  expect(await first.text()).toContain("the run ended");
  expect(await second.text()).toContain('"isError":false');
  expect(ran()).toHaveLength(1);
});

test("a cancellation that overtakes its call asks nobody", async () => {
  const { token, socket } = await open("2025");
  await post(token, "one", CANCEL);
  expect(await (await post(token, "one", CALL)).text()).toContain("the run ended");
  await socket.next("tool_result");
  expect(socket.frames.map(({ type }) => type)).not.toContain("tool_authorization");
});

test("a request that is sent again is asked about again", async () => {
  const { token, socket, chat, ran } = await open("2025");
  for (const word of ["allow", "deny"]) {
    const reply = await post(token, "one", CALL);
    await chat.answer((await socket.next("tool_authorization")).authorizationId, word);
    await reply.text();
  }
  expect(ran()).toHaveLength(1);
});

test("only a run token of this agent is taken", async () => {
  const { token, chat } = await open("2025", "hasty");
  expect((await post(token, "one", CALL)).status).toBe(403);
  const asUser = await post(chat.token, "one", CALL);
  expect([asUser.status, asUser.headers.get("WWW-Authenticate")]).toEqual([401, "Bearer"]);
});

test("the AI SDK's MCP client gets tools that it can run", async () => {
  const { token, ran } = await open("2025");
  const url = `${gateway.url}/v1/agents/assistant/mcp`;
  const headers = { Authorization: `Bearer ${token}` };
  const client = await createMCPClient({ transport: { type: "http", url, headers } });
  onTestFinished(() => client.close());
  const { lookup_order } = await client.tools();
  await lookup_order.execute({ orderId: "A-1" }, { toolCallId: "call_0", messages: [] });
  expect(ran()).toMatchObject([{ input: { orderId: "A-1" } }]);
});

describe("a relayed backend with no guard", () => {
  const streamed = (toolCallId, input = REFUND, tool = "refund_order") => {
    return { type: "tool_call", tool, toolCallId, input };
  };
  // As from a framework that drops `isError`.
  const finished = (toolCallId) => {
    return { type: "tool_result", tool: "refund_order", toolCallId, output: "x", isError: false };
  };
  const framesOf = async (socket) => {
    await socket.next((frame) => frame.type === "done" || frame.type === "error");
    return socket.frames.slice(1);
  };

  test.for(["stream", "call"])("gives one frame of each kind, the %s first", async (first) => {
    const { turn, client, socket, chat } = await open("stateless", "relayed");
    if (first === "stream") turn.send(streamed("call_0", { amount: 240, orderId: "A-1" }));
    const result = client.call("refund_order", REFUND);
    const question = await socket.next("tool_authorization");
    if (first === "call") turn.send(streamed("call_0"));
    await chat.answer(question.authorizationId);
    await result;
    turn.send(finished("call_0"), { type: "done" });

    const frames = await framesOf(socket);
    const types = ["tool_call", "tool_authorization", "signal", "tool_result", "done"];
    expect(frames.map(({ type }) => type)).toEqual(types);
    const id = first === "stream" ? "call_0" : question.toolCallId;
    expect(frames.flatMap(({ toolCallId }) => toolCallId ?? [])).toEqual([id, id, id]);
    expect(frames[3].output).toMatchObject({ structuredContent: REFUND });
  });

  test("has calls paired by their input, whichever is sent first", async () => {
    const { turn, client, socket } = await open("2025", "relayed");
    turn.send(streamed("call_0", { amount: 1 }), streamed("call_1", { amount: 2 }));
    await client.call("refund_order", { amount: 2 });
    expect(await socket.next("tool_result")).toMatchObject({ toolCallId: "call_1" });
  });

  test("keeps an approval request open when its identical twin's result comes under its id", async () => {
    const { turn, client, socket, chat, ran } = await open("2025", "relayed");
    turn.send(streamed("call_0"), streamed("call_1"));
    const results = [client.call("refund_order", REFUND), client.call("refund_order", REFUND)];
    const [one, two] = [
      await socket.next("tool_authorization"),
      await socket.next("tool_authorization"),
    ];
    await chat.answer(two.authorizationId, "deny");
    await Promise.race(results);
    turn.send(finished(one.toolCallId), { type: "text", text: "next" });
    await socket.next("text");
    expect((await chat.answer(one.authorizationId)).status).toBe(204);
    await Promise.all(results);
    turn.send(finished(two.toolCallId), { type: "done" });
    expect((await framesOf(socket)).at(-1).type).toBe("done");
    expect(ran()).toHaveLength(1);
  });

  test("withdraws an approval request once its stream has moved on", async () => {
    const { turn, client, socket, ran } = await open("2025", "relayed");
    turn.send(streamed("call_0"));
    const result = client.call("refund_order", REFUND);
    await socket.next("tool_authorization");
    turn.send(finished("call_0"));
    expect(await result).toMatchObject({ isError: true });
    expect(await socket.next("signal")).toMatchObject({ code: "run_ended" });
    expect(ran()).toEqual([]);
  });

  test("is not called unguarded for filling in a default, but is for running a tool", async () => {
    const { turn, client, socket } = await open("2025", "relayed");
    turn.send(streamed("call_0", { amount: 5 }));
    await client.call("refund_order", { amount: 5, currency: "EUR" });
    turn.send(finished("call_0"), { type: "text", text: "still running" });
    await socket.next("text");
    turn.send(streamed("call_1"), finished("call_1"));
    expect(await socket.next("error")).toMatchObject({ code: "capability_unavailable" });
  });
});

test("after a restart has cut off a parked call, an Allow is refused and the call is denied", async () => {
  const { chat, socket, token, ran } = await open(REVISIONS[0]);
  const params = { name: "refund_order", arguments: REFUND };
  const reply = await post(token, "session", { id: 1, method: "tools/call", params });
  const cutOff = reply.text().catch(() => {});
  const { authorizationId } = await socket.next("tool_authorization");
  await gateway.restart();
  await cutOff;

  expect((await chat.answer(authorizationId)).status).toBe(409);
  await expect.poll(chat.story).toEqual(["obligation:requires-approval", "denied:run_ended"]);
  expect(ran()).toEqual([]);
});
