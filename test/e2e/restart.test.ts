import { afterAll, beforeAll, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { runWith } from "../support/run.ts";
import { newChat, shopBundle } from "../support/shop.ts";

let gateway: Gateway;
let backend: Awaited<ReturnType<typeof startPuppetBackend>>;
beforeAll(async () => {
  backend = await startPuppetBackend();
  const assistant = { backend: { url: backend.url, protocol: "frames" } };
  gateway = await startGateway({ bundle: shopBundle({ assistant }) });
});
afterAll(async () => {
  await gateway.stop();
  backend.stop();
});

test("an attached run's parked call survives a crash, and is released once", async () => {
  const chat = await newChat(gateway);
  await chat.socket();
  const run = await chat.attach();
  const call = run.attempt("refund_order", { amount: 240 });
  const { authorizationId } = await call.ask();

  await gateway.restart();
  expect(await call.ask(1)).toMatchObject({ status: "parked", authorizationId });
  expect((await chat.socket()).ready.pending).toMatchObject([{ authorizationId }]);
  await chat.answer(authorizationId);
  expect((await call.ask()).status).toBe("allowed");

  await gateway.restart();
  const rival = run.attempt(call.tool, call.input, { toolCallId: call.toolCallId });
  expect((await rival.ask()).code).toBe("already_released");
  await expect
    .poll(chat.story)
    .toEqual([
      "obligation:requires-approval",
      "approved",
      "allowed_write:external-write",
      "denied:already_released",
    ]);
});

test("a relayed run is interrupted, no seq is reused, and a queued message still runs", async () => {
  const chat = await newChat(gateway);
  const socket = await chat.socket();
  socket.send({ type: "message", text: "first" });
  const turn = await backend.nextTurn();
  const run = runWith(gateway, turn.runToken);
  await run.discover();
  const call = run.attempt("refund_order", { amount: 240 });
  // Approved and not yet collected, since a queued message would deny a call that is parked.
  await chat.answer((await call.ask()).authorizationId);
  expect((await chat.post({}, { message: "second" })).status).toBe(202);
  turn.send({ type: "text", text: "never stored" });
  const { seq } = await socket.next("text");

  await gateway.restart();
  const reconnected = await chat.socket(seq);
  expect(await reconnected.next("signal")).toMatchObject({ allowed: false, code: "run_ended" });
  expect(await reconnected.next("error")).toMatchObject({ code: "run_interrupted" });
  expect(await call.ask()).toMatchObject({ code: "run_ended" });
  expect((await backend.nextTurn()).body.message).toBe("second");
});
