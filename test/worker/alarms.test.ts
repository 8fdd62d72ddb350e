import { evictDurableObject, runDurableObjectAlarm } from "cloudflare:test";
import { afterEach, beforeAll, expect, test, vi } from "vitest";
import { gatewayInWorker } from "../support/in-worker.ts";
import { shopBundle } from "../support/shop.ts";

const pass = (ms) => vi.setSystemTime(Date.now() + ms);

let gateway;
beforeAll(async () => {
  gateway = await gatewayInWorker(
    shopBundle({
      assistant: { authorizeTimeout: "30s" },
      watchful: { ifClosed: "deny" },
      patient: { authorizeTimeout: "8h", runTimeout: "9h" },
    }),
  );
});
afterEach(() => vi.useRealTimers());

async function park(tenant, agent?) {
  const user = gateway.user(tenant);
  const socket = await user.openSocket(agent);
  const run = await user.attach("thread-1", agent);
  const ask = () => run.call("refund_order", { amount: 240 }, "held");
  const { authorizationId } = await ask();
  const allow = () => user.request("POST", `/v1/approvals/${authorizationId}`, { allow: true });
  return { socket, run, ask, allow };
}

test("an alarm that is late lets no late answer in", async () => {
  const { ask, allow } = await park("late");
  pass(30_000);

  expect((await allow()).status).toBe(409);
  expect(await ask()).toMatchObject({ code: "timeout" });
});

test("an alarm that comes early, twice, and again to a new instance denies once, when it is due", async () => {
  const { run, ask } = await park("twice");
  await runDurableObjectAlarm(run.object);
  expect((await ask()).status).toBe("parked");

  pass(30_000);
  await runDurableObjectAlarm(run.object);
  await runDurableObjectAlarm(run.object);
  await evictDurableObject(run.object);
  await runDurableObjectAlarm(run.object);

  await expect
    .poll(() => gateway.story("twice"))
    .toEqual(["obligation:requires-approval", "denied:timeout"]);
});

test("time that the gateway was down does not count as its guard's silence", async () => {
  const { run, ask, allow } = await park("down", "patient");
  await evictDurableObject(run.object);
  pass(600_000);
  await runDurableObjectAlarm(run.object);
  pass(20_000);

  expect((await ask()).status).toBe("parked");
  await allow();
  expect((await ask()).status).toBe("allowed");
});

test("a call whose guard has not polled for 60 s is cancelled", async () => {
  const { run, ask } = await park("silent", "patient");
  for (const ms of [30_000, 30_000]) {
    pass(ms);
    await runDurableObjectAlarm(run.object);
  }
  expect(await ask()).toMatchObject({ code: "run_ended" });
});

test("a peer that pinged and then vanishes without closing is given up after 90 s", async () => {
  const { socket, ask } = await park("vanished", "watchful");
  const pong = new Promise((resolve) =>
    socket.addEventListener("message", ({ data }) => data === "pong" && resolve(data)),
  );
  socket.send("ping");
  await pong;

  for (const ms of [45_000, 40_000]) {
    pass(ms);
    expect((await ask()).status).toBe("parked");
  }
  pass(6000);
  expect(await ask()).toMatchObject({ code: "connection_closed" });
});
