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

async function startTurn() {
  const chat = await newChat(gateway);
  const socket = await chat.socket();
  socket.send({ type: "message", text: "refund them" });
  const turn = await backend.nextTurn();
  const run = runWith(gateway, turn.runToken);
  await run.discover();
  const show = (toolCallId, amount) =>
    turn.send({ type: "tool_call", tool: "refund_order", toolCallId, input: { amount } });
  const attempt = (toolCallId, amount) => run.attempt("refund_order", { amount }, { toolCallId });
  const calls = async () => (await chat.transcript()).messages.filter((it) => it.role === "tool");
  return { chat, socket, turn, show, attempt, calls };
}

test.for([0, 281, 4096])("a toolCallId of %i characters is taken as it is", async (length) => {
  const toolCallId = "x".repeat(length);
  const { chat, socket, turn, show, attempt, calls } = await startTurn();
  show(toolCallId, 240);
  const call = attempt(toolCallId, 240);
  await chat.answer((await call.ask()).authorizationId);
  expect((await call.ask()).status).toBe("allowed");
  await call.report("paid");
  turn.send({ type: "tool_result", toolCallId, output: "paid" }, { type: "done" });

  await socket.next("done");
  expect(await calls()).toMatchObject([{ toolCallId, output: "paid" }]);
  await expect
    .poll(() => gateway.audit(chat.who.tenant, { kind: "executed", toolCallId }))
    .toMatchObject([{ toolCallId }]);
});

test("a longer one is refused with its limit", async () => {
  const { attempt } = await startTurn();
  expect((await attempt("x".repeat(4097), 240).ask()).error.message).toContain("4096");
});

test.for(["allow", "deny"])(
  "of two calls under one id, the second can get %s first, and each keeps its own result",
  async (word) => {
    const { chat, socket, turn, show, attempt, calls } = await startTurn();
    show("same", 100);
    show("same", 200);
    await socket.next("tool_call");
    await socket.next("tool_call");
    const [first, second] = [attempt("same", 100), attempt("same", 200)];
    const questions = { second: await second.ask(), first: await first.ask() };

    async function settle(call, { authorizationId }, word) {
      await chat.answer(authorizationId, word);
      const { status, reason } = await call.ask();
      const isError = status === "denied";
      const output = isError ? { authorized: false, reason } : `paid ${call.input.amount}`;
      if (!isError) await call.report(output);
      turn.send({ type: "tool_result", toolCallId: "same", output, isError });
      await socket.next("tool_result");
      return { input: call.input, authorizationId, output };
    }
    const ofSecond = await settle(second, questions.second, word);
    const ofFirst = await settle(first, questions.first, "allow");
    turn.send({ type: "done" });

    await socket.next("done");
    expect(ofFirst.output).toBe("paid 100");
    expect(await calls()).toMatchObject([ofFirst, ofSecond]);
  },
);

test("a message sent just before a call would park steers the run, and nobody is asked", async () => {
  const { chat, socket, turn, attempt } = await startTurn();
  expect((await chat.post({}, { message: "No, do not refund" })).status).toBe(202);
  expect(await attempt("call_1", 240).ask()).toMatchObject({ code: "denied_by_person" });
  turn.send({ type: "done" });

  expect((await backend.nextTurn()).body.message).toBe("No, do not refund");
  expect(socket.frames.map(({ type }) => type)).not.toContain("tool_authorization");
  await expect
    .poll(() => gateway.audit(chat.who.tenant))
    .toMatchObject([{ kind: "denied", approverId: "user-1" }]);
});
