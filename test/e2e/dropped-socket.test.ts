import { setTimeout as pause } from "node:timers/promises";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startFlakyLine } from "../support/flaky-line.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat, shopBundle } from "../support/shop.ts";
import { openSocket } from "../support/socket.ts";

let gateway: Gateway;
beforeAll(async () => {
  const assistant = { ifClosed: "deny" };
  const strict = { ifClosed: "deny", disconnectGrace: "0s" };
  gateway = await startGateway({ bundle: shopBundle({ assistant, strict }) });
});
afterAll(() => gateway.stop());

async function park(agent) {
  const line = await startFlakyLine(gateway.url);
  onTestFinished(line.stop);
  const chat = await newChat(gateway, agent);
  const socket = await openSocket(line, chat);
  const call = (await chat.attach()).attempt("refund_order", { amount: 240 });
  return { line, chat, socket, call, id: (await call.ask()).authorizationId };
}

test("a socket that drops and comes back keeps its call", async () => {
  const { line, chat, call, id } = await park("assistant");
  line.cut();
  await pause(250);
  expect((await chat.socket()).ready.pending).toMatchObject([{ authorizationId: id }]);
  await chat.answer(id);
  expect((await call.ask()).status).toBe("allowed");
});

test("one that stays away loses it", async () => {
  const { line, call } = await park("assistant");
  line.cut();
  expect((await call.ask(20)).code).toBe("connection_closed");
});

test("a clean close has no grace, nor has a drop under `disconnectGrace: 0s`", async () => {
  const [closed, dropped] = [await park("assistant"), await park("strict")];
  await closed.socket.close();
  dropped.line.cut();
  for (const { call } of [closed, dropped])
    expect((await call.ask(5)).code).toBe("connection_closed");
});
