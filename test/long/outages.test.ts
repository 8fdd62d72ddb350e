// OUTAGE_SECONDS=60 npx vitest run --project e2e test/long/outages
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as pause } from "node:timers/promises";
import { attach } from "countersign/guard";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { runWith } from "../support/run.ts";
import { newChat, shopBundle } from "../support/shop.ts";

/** By default, just longer than a cached policy may be used. */
const OUTAGE_MS = Number(process.env.OUTAGE_SECONDS ?? 5.5) * 1000;

let gateway: Gateway;
let backend: Awaited<ReturnType<typeof startPuppetBackend>>;

beforeAll(async () => {
  backend = await startPuppetBackend();
  const relayed = { backend: { url: backend.url, protocol: "frames" } };
  const hasty = { ...relayed, authorizeTimeout: "1s", runTimeout: "1s" };
  const patient = { ...relayed, deferAfter: "0s" };
  gateway = await startGateway({ bundle: shopBundle({ assistant: relayed, hasty, patient }) });
});
afterAll(async () => {
  await gateway.stop();
  backend.stop();
});

async function takeD1Down() {
  const rename = (from: string, to: string) =>
    gateway.db.batch(
      ["changes", "audit_events"].map((table) =>
        gateway.db.prepare(`ALTER TABLE ${table}${from} RENAME TO ${table}${to}`),
      ),
    );
  await rename("", "_away");
  return () => rename("_away", "");
}

test("a passing D1 error does not cost a new call", async () => {
  const run = await (await newChat(gateway)).attach();
  await gateway.restart();
  // Another tenant's request checks the migrations, and leaves this tenant's policy unread.
  await (await newChat(gateway)).attach();
  const logged = gateway.logs.length;
  const bringBack = await takeD1Down();
  const reply = run.attempt("refund_order", { amount: 5 }).ask();
  try {
    await vi.waitUntil(() => gateway.logs.length > logged, { timeout: 20_000, interval: 5 });
  } finally {
    await bringBack();
  }
  expect(await reply).toMatchObject({ status: "allowed" });
});

test("a backend whose claims meet an outage is not blamed, and is resumed until one is released", async () => {
  const chat = await newChat(gateway, "patient");
  const socket = await chat.socket();
  onTestFinished(() => socket.close());
  const submit = ({ runToken }) =>
    runWith(gateway, runToken).attempt("refund_order", { amount: 240 }, { canDefer: true }).ask();
  socket.send({ type: "message", text: "go" });
  const turn = await backend.nextTurn();
  await runWith(gateway, turn.runToken, "patient").discover();
  const { authorizationId } = await submit(turn);
  turn.send({ type: "done" });
  await chat.answer(authorizationId);

  for (let round = 0; round < 3; round++) {
    const woken = await backend.nextTurn();
    const bringBack = await takeD1Down();
    expect((await submit(woken).finally(bringBack)).status).toBe("deferred");
    woken.send({ type: "done" });
  }
  const woken = await backend.nextTurn();
  expect((await submit(woken)).status).toBe("allowed");
  woken.send({ type: "done" });
  expect((await chat.story()).join()).not.toContain("misconfigured");
}, 60_000);

test(
  "while D1 is down nothing runs, and afterwards each waiting call runs once and is on record",
  async () => {
    const chat = await newChat(gateway);
    const socket = await chat.socket();
    const run = await attach({ ...chat, url: gateway.url, key: gateway.backendKey });
    await run.discover(["refund_order"]);
    const execute = vi.fn(({ amount }) => amount);
    const refund = (amount: number) =>
      run.call({ tool: "refund_order", toolCallId: `${amount}`, input: { amount } }, execute);
    const waiting = [refund(100), refund(200)];
    const [first, second] = [
      await socket.next("tool_authorization"),
      await socket.next("tool_authorization"),
    ];

    const bringBack = await takeD1Down();
    expect((await chat.answer(first.authorizationId)).status).toBe(204);
    await pause(OUTAGE_MS);
    await expect(refund(5)).rejects.toMatchObject({
      code: "unavailable",
      reason: expect.stringContaining("the database DB"),
    });
    expect((await chat.answer(second.authorizationId)).status).toBe(503);
    expect(execute).not.toHaveBeenCalled();

    await bringBack();
    expect((await chat.answer(second.authorizationId)).status).toBe(204);
    expect(await Promise.all([...waiting, refund(6)])).toEqual([100, 200, 6]);
    expect(execute).toHaveBeenCalledTimes(3);
    const times = (count: number, event: string) => Array(count).fill(event);
    await expect
      .poll(async () => (await chat.story()).toSorted(), { timeout: 45_000 })
      .toEqual([
        ...times(3, "allowed_write:external-write"),
        ...times(2, "approved"),
        "denied:unavailable",
        ...times(3, "executed:succeeded"),
        ...times(2, "obligation:requires-approval"),
      ]);
  },
  OUTAGE_MS + 60_000,
);

test.for(["before its headers", "in mid-stream"])(
  "a backend that stalls %s costs one run, at its runTimeout",
  async (when) => {
    const socket = await (await newChat(gateway, "hasty")).socket();
    socket.send({ type: "message", text: "first" });
    const stalled = await backend.nextTurn();
    if (when === "in mid-stream") stalled.send({ type: "text", text: "One moment" });

    expect(await socket.next("error")).toMatchObject({ code: "run_timeout" });
    await stalled.closed;
    socket.send({ type: "message", text: "second" });
    (await backend.nextTurn()).send({ type: "done", text: "Back." });
    expect(await socket.next("done")).toMatchObject({ text: "Back." });
  },
);

test("a client that stops reading holds nobody up, and is dropped once 16 MiB behind", async () => {
  const chat = await newChat(gateway);
  const body = JSON.stringify({ threadId: chat.threadId, message: "go" });
  const deaf = connect(Number(new URL(gateway.url).port), "127.0.0.1").pause();
  onTestFinished(() => void deaf.destroy());
  await once(deaf, "connect");
  deaf.write(
    `POST /v1/agents/assistant/chat HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer ${chat.token}\r\nContent-Length: ${body.length}\r\n\r\n${body}`,
  );
  const turn = await backend.nextTurn();
  const run = runWith(gateway, turn.runToken);
  await run.discover();
  const held = run.attempt("refund_order", { amount: 240 });
  expect((await held.ask()).status).toBe("parked");

  // The operating system's buffers take some megabytes before the gateway notices anything.
  for (let sent = 0; sent < 32 && (await held.ask()).status === "parked"; sent++) {
    const { toolCallId, ask } = run.attempt("lookup_order", {});
    expect((await ask()).status).toBe("allowed");
    turn.send({ type: "tool_result", toolCallId, output: "a".repeat(2 ** 21) });
  }
  expect(await held.ask(25)).toMatchObject({ code: "connection_closed" });
});
