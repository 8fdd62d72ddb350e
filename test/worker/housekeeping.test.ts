import { evictDurableObject, runDurableObjectAlarm } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { LIMITS } from "../../src/core/protocol/limits.ts";
import { appendEvents } from "../../src/server/durable/audit-outbox.ts";
import worker from "../../src/worker.ts";
import { auditEvent } from "../support/audit-event.ts";
import { gatewayInWorker } from "../support/in-worker.ts";
import { shopBundle } from "../support/shop.ts";

const DAY = 86_400_000;
const pass = (ms) => vi.setSystemTime(Date.now() + ms);

let gateway;
beforeAll(async () => {
  gateway = await gatewayInWorker(shopBundle());
});
afterEach(() => vi.useRealTimers());

async function refund(user, orderId, threadId?) {
  const run = await user.attach(threadId);
  await run.call("refund_order", { orderId, amount: 5 }, orderId);
  await run.post("results", { attempt: orderId, output: orderId, isError: false });
  await run.end();
  return run;
}

/** Everything that an object stores, read without going through it. */
const contentsOf = (run) =>
  run.inside(async ({ storage }) => {
    const query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB '_*'";
    const tables = [...storage.sql.exec(query).raw()].flat();
    const rows = tables.flatMap((table) => storage.sql.exec(`SELECT * FROM ${table}`).toArray());
    return { tables, data: [...rows, ...storage.kv.list()], alarm: await storage.getAlarm() };
  });
const NOTHING = { tables: [], data: [], alarm: null };

const listed = async (tenant, principal = "user-1") =>
  (await env.TENANTS.getByName(tenant).conversationsOf(principal, 10)).value;

async function breakAuditLog() {
  await env.DB.exec("ALTER TABLE audit_events RENAME TO elsewhere");
  return () => env.DB.exec("ALTER TABLE elsewhere RENAME TO audit_events");
}

describe("TRANSCRIPT_RETENTION", () => {
  test("forgets an old run and keeps a recent one, and then leaves no storage and no alarm", async () => {
    const user = gateway.user("idle");
    await refund(user, "ORDER-OLD");
    pass(60 * DAY);
    const run = await refund(user, "ORDER-NEW");
    await expect.poll(() => listed("idle")).toHaveLength(1);

    pass(31 * DAY);
    await runDurableObjectAlarm(run.object);
    expect(JSON.stringify(await contentsOf(run))).not.toContain("ORDER-OLD");
    expect(JSON.stringify(await user.transcript())).toContain("ORDER-NEW");

    pass(60 * DAY);
    await runDurableObjectAlarm(run.object);
    expect(await contentsOf(run)).toEqual(NOTHING);
    expect(await listed("idle")).toEqual([]);
    expect(await gateway.story("idle")).toHaveLength(4);

    await refund(user, "ORDER-NEXT");
    expect(JSON.stringify(await user.transcript())).toContain("ORDER-NEXT");
  });

  test("never deletes an audit event that D1 has not taken", async () => {
    const mend = await breakAuditLog();
    const run = await refund(gateway.user("behind"), "A-1");
    pass(91 * DAY);
    await runDurableObjectAlarm(run.object);
    await mend();
    await evictDurableObject(run.object);
    pass(DAY);
    await runDurableObjectAlarm(run.object);
    expect(await contentsOf(run)).toEqual(NOTHING);
    expect(await gateway.story("behind")).toEqual([
      "allowed_write:external-write",
      "executed:succeeded",
    ]);
  });
});

describe("erasing a principal's conversations", () => {
  const path = (tenant) => `/tenants/${tenant}/members/user-1/conversations`;

  test("deletes every thread of theirs, refuses what was parked, and is audited", async () => {
    const [user, other] = [gateway.user("erase"), gateway.user("erase", "user-2")];
    const finished = await refund(user, "A-1", "first");
    await refund(other, "B-1");
    const waiting = await user.attach("second");
    const { authorizationId } = await waiting.call("refund_order", { amount: 240 }, "held");
    await expect.poll(() => listed("erase")).toHaveLength(2);

    const reply = await gateway.administer("DELETE", path("erase"));
    expect(reply.body).toEqual({ erased: 2, more: false });
    expect([await contentsOf(finished), await contentsOf(waiting)]).toEqual([NOTHING, NOTHING]);
    expect(await other.transcript()).not.toEqual([]);
    expect((await user.request("GET", "/v1/approvals")).body.approvals).toEqual([]);

    await user.request("POST", `/v1/approvals/${authorizationId}`, { allow: true });
    const again = await waiting.call("refund_order", { amount: 240 }, "held");
    expect(again.error.code).toBe("unauthorized");
    await expect
      .poll(() => gateway.story("erase"))
      .toEqual(expect.arrayContaining(["denied:run_ended", "allowed_write:destructive"]));
  });

  test("needs write on member", async () => {
    const user = gateway.user("keep");
    await refund(user, "A-1");
    expect((await user.request("DELETE", `/v1/admin${path("keep")}`)).status).toBe(403);
    expect(await user.transcript()).not.toEqual([]);
  });
});

test("AUDIT_RETENTION deletes only older events, and by default none", async () => {
  await env.DB.exec("DELETE FROM audit_events");
  const add = (count, kind) =>
    appendEvents(
      env.DB,
      Array.from({ length: count }, (_, n) => ({
        json: JSON.stringify(auditEvent("old", `${kind}${n}`, { kind })),
        atMs: Date.now(),
      })),
    );
  await add(2500, "denied");
  pass(20 * DAY);
  await add(1, "approved");
  pass(11 * DAY);

  await worker.scheduled({}, gateway.settings);
  expect(await gateway.story("old")).toContain("denied");
  await worker.scheduled({}, { ...gateway.settings, AUDIT_RETENTION: "720h" });
  expect(await gateway.story("old")).toEqual(["approved"]);
});

test("past its bound, an outbox that cannot drain denies writes, keeps what is parked, and heals", async () => {
  const user = gateway.user("full");
  const run = await user.attach();
  const { authorizationId } = await run.call("refund_order", { amount: 240 }, "held");
  await expect.poll(() => gateway.story("full")).toHaveLength(1);
  const mend = await breakAuditLog();
  await run.inside(({ storage }) => {
    for (let n = 1; n < LIMITS.outboxEvents; n++) {
      const json = JSON.stringify(auditEvent("filler", `e${n}`));
      storage.sql.exec("INSERT INTO outbox (json, at_ms) VALUES (?, ?)", json, Date.now());
    }
  });

  expect((await run.call("refund_order", { amount: 5 })).status).toBe("allowed");
  expect(await run.call("refund_order", { amount: 5 })).toMatchObject({
    code: "unavailable",
    reason: expect.stringContaining(`limit of ${LIMITS.outboxEvents} events`),
  });
  expect((await run.call("lookup_order", {})).status).toBe("allowed");
  await user.request("POST", `/v1/approvals/${authorizationId}`, { allow: true });
  expect((await run.call("refund_order", { amount: 240 }, "held")).status).toBe("parked");

  await mend();
  await runDurableObjectAlarm(run.object);
  await expect.poll(() => gateway.story("full")).toContain("approved");
  expect((await run.call("refund_order", { amount: 240 }, "held")).status).toBe("allowed");
});
