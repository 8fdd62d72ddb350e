import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat, shopBundle } from "../support/shop.ts";

let gateway: Gateway;
beforeAll(async () => {
  const bundle = shopBundle({
    assistant: { ifClosed: "deny" },
    patient: { ifClosed: "deny", disconnectGrace: "2m" },
    lenient: { ifClosed: "deny", disconnectGrace: "300ms" },
    stopper: { ifClosed: "stop" },
    quiet: { emit: ["tool_authorization", "done"] },
    custom: {
      memoryThreadId: 'vars.sub + ":" + body.threadId',
      authorizeId: '"X-Ticket" in vars ? vars["X-Ticket"] : ""',
      authorizeAllow: 'has(body.verdict) && body.verdict == "yes"',
    },
  });
  gateway = await startGateway({ bundle });
});
afterAll(() => gateway.stop());

async function heldOnSocket(agent?: string, claims?: object) {
  const chat = await newChat(gateway, agent, claims);
  const socket = await chat.socket();
  const run = await chat.attach();
  const call = run.attempt("refund_order", { amount: 240 });
  const { authorizationId } = await call.ask();
  const allow = { type: "answer", authorizationId, allow: true };
  return { chat, socket, run, call, authorizationId, allow };
}

const CLOSED = {
  status: "denied",
  callId: expect.stringMatching(/^call_/),
  code: "connection_closed",
  reason: "the connection that would have asked for authorization is closed",
};

describe("when the person leaves", () => {
  test("a parked call is denied without waiting for the clock", async () => {
    const { socket, call } = await heldOnSocket();
    const reply = call.ask(25);
    await socket.close();
    expect(await reply).toEqual(CLOSED);
  });

  test("a later gated call is denied unasked, and a free one runs", async () => {
    const { socket, run, call } = await heldOnSocket();
    await socket.close();
    await call.ask(25);
    expect(await run.attempt("refund_order", { amount: 99 }).ask()).toEqual(CLOSED);
    expect((await run.attempt("refund_order", { amount: 1 }).ask()).status).toBe("allowed");
  });

  test("another open tab keeps the call", async () => {
    const { chat, socket, call, allow } = await heldOnSocket();
    const other = await chat.socket();
    await socket.close();
    other.send(allow);
    expect((await call.ask(25)).status).toBe("allowed");
  });

  test("an answer sent just before the close counts", async () => {
    const { socket, call, allow } = await heldOnSocket();
    socket.send(allow);
    await socket.close();
    expect((await call.ask(25)).status).toBe("allowed");
  });

  test("a reload within the grace finds the request and what it missed", async () => {
    const { chat, socket, run, call, authorizationId } = await heldOnSocket("patient");
    const { seq } = await socket.next("tool_authorization");
    await socket.close();
    await run.attempt("lookup_order", {}).ask();

    const reloaded = await chat.socket(seq);
    expect(reloaded.ready).toMatchObject({ seq: seq + 1, pending: [{ authorizationId, seq }] });
    expect(await reloaded.next("tool_call")).toMatchObject({ tool: "lookup_order", seq: seq + 1 });
    await chat.answer(authorizationId);
    await call.ask();
    expect((await chat.socket()).ready.pending).toEqual([]);
  });

  test("the call is denied once the grace is over", async () => {
    const { socket, call } = await heldOnSocket("lenient");
    await socket.close();
    expect(await call.ask(25)).toEqual(CLOSED);
  });

  test("`ifClosed: stop` ends the run as well", async () => {
    const { chat, socket, run, call } = await heldOnSocket("stopper");
    await socket.close();
    expect(await call.ask(25)).toEqual(CLOSED);
    expect(await run.attempt("lookup_order", {}).ask()).toMatchObject({ code: "run_ended" });
    expect(await (await chat.socket(0)).next((f) => f.signal === "stop")).toBeDefined();
  });
});

describe("a socket", () => {
  test.for([
    ["text that is not JSON", "{", "invalid_input", "not valid JSON"],
    ["bytes", new Uint8Array([1]), "invalid_input", "binary"],
    ["an unknown type", { type: "approve" }, "invalid_input", '"answer"'],
    [
      "a word for a boolean",
      { type: "answer", authorizationId: "a", allow: "no" },
      "invalid_input",
      "allow",
    ],
    [
      "an unknown id",
      { type: "answer", authorizationId: "a", allow: true },
      "not_found",
      "authorizationId",
    ],
    ["deep nesting", `${"[".repeat(65)}${"]".repeat(65)}`, "too_large", "64 levels"],
    ["over 4 MiB", { type: "message", text: "é".repeat(2 ** 21) }, "too_large", "4 MiB"],
    [
      "a message with no backend",
      { type: "message", text: "hi" },
      "capability_unavailable",
      "backend",
    ],
    ["a bad token", { type: "auth", token: "junk" }, "unauthorized", "token"],
  ] as const)("is told of %s, and keeps its parked call", async ([, frame, code, cause]) => {
    const { chat, socket, call, allow } = await heldOnSocket();
    const bystander = await chat.socket();
    socket.send(frame);
    socket.send(allow);
    expect(await socket.next("error")).toMatchObject({
      code,
      message: expect.stringContaining(cause),
    });
    expect((await call.ask(25)).status).toBe("allowed");
    await bystander.next("signal");
    expect(bystander.frames.map(({ type }) => type)).toEqual(["ready", "signal"]);
  });

  test("answers ping with pong", async () => {
    const socket = await (await newChat(gateway)).socket();
    socket.send("ping");
    expect(await socket.next("pong")).toEqual({ type: "pong" });
  });

  test("with an expired token still hears its run, and answers once it is renewed", async () => {
    const { chat, socket, run, call, allow } = await heldOnSocket("assistant", {
      expiresInSeconds: 3,
    });
    await sleep(3000);
    socket.send(allow);
    expect(await socket.next("error")).toMatchObject({ code: "unauthorized" });
    await run.attempt("lookup_order", {}).ask();
    await socket.next((frame) => frame.tool === "lookup_order");

    const fresh = { ...chat.who, expiresInSeconds: 60 };
    socket.send({ type: "auth", token: await gateway.token({ ...fresh, sub: "user-2" }) });
    expect((await socket.next("error")).message).toContain("principal");
    socket.send({ type: "auth", token: await gateway.token(fresh) });
    socket.send(allow);
    expect((await call.ask(25)).status).toBe("allowed");
  });

  test("with an expired token is closed rather than sent a later run", async () => {
    const chat = await newChat(gateway, "assistant", { expiresInSeconds: 2 });
    const socket = await chat.socket();
    // workerd takes 10 s to hang up on a closed socket that has never sent it a frame.
    socket.send({ type: "stop" });
    await sleep(2000);
    const run = await (await newChat(gateway, "assistant", { tenant: chat.who.tenant })).attach();
    await run.attempt("lookup_order", {}).ask();
    expect(await socket.closed).toBe(4401);
    expect(socket.frames.map(({ type }) => type)).toEqual(["ready"]);
  });

  test("gets only the frames that `emit` lists, live and replayed", async () => {
    const { chat, socket, run } = await heldOnSocket("quiet");
    await run.end();
    for (const { next, frames } of [socket, await chat.socket(0)]) {
      await next("done");
      expect(frames.map(({ type }) => type)).toEqual(["ready", "tool_authorization", "done"]);
    }
  });

  test("is refused past the 32nd", async () => {
    const chat = await newChat(gateway);
    const sockets = await Promise.all(Array.from({ length: 32 }, () => chat.socket()));
    await expect(chat.socket()).rejects.toThrow("closed");
    await sockets[0]?.close();
    expect((await chat.socket()).ready.type).toBe("ready");
  });
});

test("an agent's own answer path replaces the default headers", async () => {
  const { chat, call, authorizationId } = await heldOnSocket("custom");
  expect((await chat.answer(authorizationId)).status).toBe(400);
  expect((await chat.post({ "x-ticket": authorizationId }, { verdict: "yes" })).status).toBe(204);
  expect((await call.ask()).status).toBe("allowed");
});
