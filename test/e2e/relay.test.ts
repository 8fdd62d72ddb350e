import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { runWith } from "../support/run.ts";
import { newChat, SHOP_TOOLS, shopBundle } from "../support/shop.ts";
import { openSse } from "../support/sse.ts";

let gateway: Gateway;
let backend: Awaited<ReturnType<typeof startPuppetBackend>>;
beforeAll(async () => {
  backend = await startPuppetBackend();
  const gone = await startPuppetBackend();
  gone.stop();
  const frames = { url: backend.url, protocol: "frames" };
  const tools = [...SHOP_TOOLS, { name: "web_search", effect: "read", runsAt: "provider" }];
  const trusted = {
    ...frames,
    headers: { "X-Key": { secret: "BACKEND_KEY" } },
    forwardAuthorization: true,
    threadIds: "client",
  };
  const bundle = shopBundle({
    assistant: { backend: frames, tools },
    whole: { backend: frames, stream: false },
    trusted: { backend: trusted },
    down: { backend: { ...frames, url: gone.url } },
    unwired: { backend: { ...frames, headers: { "X-Key": { secret: "BACKEND_UNSET" } } } },
  });
  gateway = await startGateway({ bundle });
});
afterAll(async () => {
  await gateway.stop();
  backend.stop();
});

const DONE = { type: "done" };
const text = (text: string) => ({ type: "text", text });
const types = (frames: { type: string }[]) => frames.map(({ type }) => type);
const shown = ({ tool, toolCallId, input }: Record<string, unknown>) => ({
  type: "tool_call",
  tool,
  toolCallId,
  input,
});
const result = (
  { tool, toolCallId }: Record<string, unknown>,
  output: unknown,
  isError = false,
) => ({ type: "tool_result", tool, toolCallId, output, isError });

async function nextRun(agent?: string) {
  const turn = await backend.nextTurn();
  const run = runWith(gateway, turn.runToken, agent);
  await run.discover();
  return { turn, run };
}

async function startRun(agent?: string) {
  const chat = await newChat(gateway, agent);
  const socket = await chat.socket();
  socket.send({ type: "message", text: "first" });
  return { chat, socket, ...(await nextRun(agent)) };
}

describe("a call's frames come in order, one of each", () => {
  test.for(["the stream", "the guard"])("when %s is first", async (first) => {
    const { socket, turn, run } = await startRun();
    const call = run.attempt("refund_order", { amount: 240 });
    if (first === "the stream") {
      turn.send(shown(call));
      await socket.next("tool_call");
    }
    socket.send({
      type: "answer",
      allow: true,
      authorizationId: (await call.ask()).authorizationId,
    });
    await call.ask(25);
    await call.report("refunded");
    turn.send(...(first === "the guard" ? [shown(call)] : []), result(call, "refunded"), DONE);
    await socket.next("done");
    expect(types(socket.frames)).toEqual([
      "ready",
      "tool_call",
      "tool_authorization",
      "signal",
      "tool_result",
      "done",
    ]);
  });

  test("when the model reuses an id, and whatever the backend makes of a denial", async () => {
    const { chat, socket, turn, run } = await startRun();
    const denied = run.attempt("refund_order", { amount: "much" }, { toolCallId: "call_0" });
    const allowed = run.attempt("refund_order", { amount: 1 }, { toolCallId: "call_0" });
    await denied.ask();
    await allowed.ask();
    turn.send(
      shown(denied),
      result(denied, "masked", true),
      shown(allowed),
      result(allowed, "ok"),
      DONE,
    );
    await socket.next("done");
    expect(types(socket.frames)).toEqual([
      "ready",
      "tool_call",
      "tool_result",
      "tool_call",
      "tool_result",
      "done",
    ]);
    expect((await chat.transcript()).messages).toMatchObject([
      { role: "user", text: "first" },
      { input: { amount: "much" }, output: { authorized: false }, isError: true },
      { input: { amount: 1 }, output: "ok", isError: false },
    ]);
  });
});

describe("the backend", () => {
  test("cannot forge an approval request or a signal", async () => {
    const { socket, turn } = await startRun();
    turn.send(
      { type: "tool_authorization", authorizationId: "x" },
      { type: "signal", signal: "stop" },
      DONE,
    );
    await socket.next("done");
    expect(types(socket.frames)).toEqual(["ready", "done"]);
  });

  test("gets an opaque thread and no user token, unless the bundle says otherwise", async () => {
    const { turn } = await startRun();
    expect(turn.body).toMatchObject({
      threadId: expect.stringMatching(/^[0-9a-f]{64}$/),
      message: "first",
    });
    expect(turn.headers.authorization).toBeUndefined();

    const trusted = await startRun("trusted");
    expect(trusted.turn.body.threadId).toBe("thread-1");
    expect(trusted.turn.headers).toMatchObject({
      authorization: `Bearer ${trusted.chat.token}`,
      "x-key": gateway.backendKey,
    });
  });

  test("is reported by its tool's name, once, when it has no guard", async () => {
    const chat = await newChat(gateway);
    const socket = await chat.socket();
    const call = { tool: "refund_order", toolCallId: "c", input: {} };
    for (const isError of [false, true]) {
      socket.send({ type: "message", text: "go" });
      (await backend.nextTurn()).send(shown(call), result(call, "leak", isError));
      expect(await socket.next("error")).toMatchObject({
        code: "capability_unavailable",
        message: expect.stringMatching(/"refund_order".*guard/),
      });
    }
    expect(JSON.stringify(socket.frames)).not.toContain("leak");
    await (await chat.attach()).attempt("refund_order", { amount: 1 }).ask();
    await expect
      .poll(chat.story)
      .toEqual(["misconfigured:capability_unavailable", "allowed_write:external-write"]);
    // A tool that ran unasked must not be put down as one that was refused.
    expect((await chat.transcript()).messages[1].output).toContain("without asking");
  });

  test("may show the result of a tool that runs at its provider", async () => {
    const { socket, turn } = await startRun();
    const call = { tool: "web_search", toolCallId: "c", input: {} };
    turn.send(shown(call), result(call, "found"), DONE);
    await socket.next("done");
    expect(types(socket.frames)).toEqual(["ready", "tool_call", "tool_result", "done"]);
  });

  type Turn = Awaited<ReturnType<typeof backend.nextTurn>>;
  const faults: Record<string, [(turn: Turn) => void, string]> = {
    "answers 500": [({ response }) => response.writeHead(500).end("a stack"), "answered 500"],
    redirects: [
      ({ response }) => response.writeHead(307, { Location: "/chat" }).end(),
      "redirects",
    ],
    "answers with a page": [({ response }) => response.end("<html>"), "text/event-stream"],
    "sends garbage": [({ send }) => send("{"), "not valid JSON"],
    "sends a bad frame": [({ send }) => send({ type: "text" }), "text: is required"],
    "reports an error": [({ send }) => send({ type: "error", message: "no quota" }), "no quota"],
    "ends early": [
      ({ send, response }) => {
        send(text("a"));
        response.end();
      },
      "broke off",
    ],
    "drops the line": [
      ({ send, response }) => {
        send(text("a"));
        response.socket?.end();
      },
      "broke off",
    ],
  };
  test.for(Object.entries(faults))("that %s costs one run", async ([, [misbehave, cause]]) => {
    const { socket, turn, run } = await startRun();
    const call = run.attempt("refund_order", { amount: 240 });
    await call.ask();
    misbehave(turn);
    expect(await socket.next("error")).toMatchObject({
      code: "backend_unavailable",
      message: expect.stringContaining(cause),
    });
    expect(await call.ask()).toMatchObject({ code: "run_ended" });

    socket.send({ type: "message", text: "again" });
    (await backend.nextTurn()).send(text("fine"), DONE);
    expect((await socket.next("done")).text).toBe("fine");
    expect(types(socket.frames).filter((type) => type === "error")).toHaveLength(1);
  });

  test.for([
    ["down", "backend_unavailable", "could not be reached"],
    ["unwired", "capability_unavailable", "BACKEND_UNSET"],
  ] as const)("that is %s is named", async ([agent, code, cause]) => {
    const stream = await openSse(gateway, { ...(await newChat(gateway, agent)), message: "hi" });
    await stream.closed;
    expect(stream.frames).toMatchObject([
      { type: "error", code, message: expect.stringContaining(cause) },
    ]);
  });
});

describe("text", () => {
  test("is replayed frame for frame, from any point, also while it streams", async () => {
    const { chat, socket, turn } = await startRun();
    const words = Array.from({ length: 600 }, (_, i) => `${i} `);
    turn.send(...words.map(text));
    await socket.next((frame) => frame.text === "599 ");
    const late = await chat.socket(socket.frames[100].seq);
    turn.send(DONE);
    expect((await socket.next("done")).text).toBe(words.join(""));
    await late.next("done");
    expect(late.frames.slice(1)).toEqual(socket.frames.slice(101));
  });

  test("comes only whole with `stream: false`", async () => {
    const { socket, turn } = await startRun("whole");
    turn.send(text("one "), text("two"), DONE);
    await socket.next("done");
    expect(socket.frames.slice(1)).toMatchObject([{ type: "done", text: "one two" }]);
  });

  test("that outgrows a row is kept whole, and a long transcript comes in pages", async () => {
    const chat = await newChat(gateway);
    const messages = ["a", "b", "c"].map((letter) => letter + "😀".repeat(900_000));
    for (const message of messages) {
      const opening = openSse(gateway, { ...chat, message });
      const turn = await backend.nextTurn();
      expect(turn.body.message === message).toBe(true);
      turn.send(DONE);
      await (await opening).closed;
    }
    const latest = await chat.transcript();
    const earlier = await chat.transcript(`&before=${latest.earlier}`);
    expect(earlier.earlier).toBeUndefined();
    const stored = [...earlier.messages, ...latest.messages];
    expect(stored.map(({ text }, i) => text === messages[i])).toEqual([true, true, true]);
  });
});

describe("over HTTP", () => {
  async function heldOnStream() {
    const chat = await newChat(gateway);
    const stream = await openSse(gateway, { ...chat, message: "first" });
    const { turn, run } = await nextRun();
    const call = run.attempt("refund_order", { amount: 240 });
    await call.ask();
    return { chat, stream, turn, run, call };
  }

  test("a dropped response denies a parked call without waiting for the clock", async () => {
    const { stream, call } = await heldOnStream();
    await stream.drop();
    expect(await call.ask(25)).toMatchObject({ code: "connection_closed" });
  });

  test("a message steers: it denies what is parked, and runs next on the open stream", async () => {
    const { chat, stream, turn, call } = await heldOnStream();
    expect((await chat.post({}, { message: "second" })).status).toBe(202);
    expect(await call.ask()).toMatchObject({ reason: "a person denied this call" });
    turn.send(DONE);

    const next = await backend.nextTurn();
    expect(next.body.messages).toMatchObject([
      { text: "first" },
      { output: { authorized: false } },
      { text: "second" },
    ]);
    next.send(text("ok"), DONE);
    await stream.closed;
    expect(stream.frames.filter(({ type }) => type === "done")).toMatchObject([
      { text: "" },
      { text: "ok" },
    ]);
  });

  test("a stop ends the run, hangs up on the backend and empties the queue of 16", async () => {
    const { chat, stream, turn } = await heldOnStream();
    for (let i = 0; i < 16; i++)
      expect((await chat.post({}, { message: "more" })).status).toBe(202);
    expect((await chat.post({}, { message: "more" })).body.error.message).toContain("16 queued");
    expect((await chat.post({ "X-Agent-Stop": "1" })).status).toBe(204);
    await Promise.all([stream.closed, turn.closed]);
    expect(stream.frames.slice(-2)).toMatchObject([{ signal: "stop" }, { type: "done" }]);
  });

  test("a result that comes after a stop is what the transcript keeps", async () => {
    const { chat, run } = await heldOnStream();
    const slow = run.attempt("refund_order", { amount: 1 });
    await slow.ask();
    await chat.post({ "X-Agent-Stop": "1" });
    const outputs = async () =>
      (await chat.transcript()).messages.slice(1).map(({ output }) => output);
    const denial = { authorized: false, reason: "the run ended before this call was authorized" };
    expect(await outputs()).toEqual([denial, expect.stringContaining("may have run")]);
    await slow.report("refunded");
    expect(await outputs()).toEqual([denial, "refunded"]);
  });

  test.for([
    ["{", "not valid JSON"],
    ["[]", "JSON object"],
    ['{"message":"hi"}', "threadId"],
    ['{"threadId":"t"}', "message: is required"],
  ] as const)("the body %s is refused with its cause", async ([body, cause]) => {
    const { token } = await newChat(gateway);
    const reply = await gateway.request("POST", "/v1/agents/assistant/chat", { token, body });
    expect(reply).toMatchObject({
      status: 400,
      body: { error: { message: expect.stringContaining(cause) } },
    });
  });
});
