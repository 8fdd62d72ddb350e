import { runDurableObjectAlarm, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { searchAudit } from "../../src/server/audit/search.ts";
import { AuditOutbox } from "../../src/server/durable/audit-outbox.ts";
import { auditEvent } from "../support/audit-event.ts";
import { outage, watchD1 } from "../support/watched-d1.ts";

async function logOf(tenantId) {
  const events = [];
  for (let page = { next: 0, more: true }; page.more; ) {
    page = await searchAudit(env.DB, { tenantId, after: page.next, limit: 1000 });
    events.push(...page.events);
  }
  return events;
}

const idsOf = async (tenantId) => (await logOf(tenantId)).map(({ id }) => id);

function withOutbox(tenant, work) {
  return runInDurableObject(env.TENANTS.getByName(tenant), (_, state) => {
    const d1 = watchD1(env.DB);
    return work(new AuditOutbox(state, { DB: d1.db }), d1, state);
  });
}

test("a burst of events reaches D1 in order, unchanged, in one statement", () =>
  withOutbox("burst", async (outbox, d1) => {
    const reason = `"quoted" \\ ' 😀 \u0000 \u2028`;
    const events = Array.from({ length: 50 }, (_, n) =>
      auditEvent("burst", `e${50 - n}`, { reason }),
    );
    for (const event of events) {
      outbox.add(event);
      outbox.flushSoon();
    }
    await expect.poll(() => outbox.dueAt(Date.now())).toBeUndefined();
    expect(await logOf("burst")).toEqual(events);
    expect(d1.trips).toHaveLength(1);
  }));

test("an event whose transaction rolls back is never logged", () =>
  withOutbox("rollback", async (outbox, _, state) => {
    const fail = () => {
      outbox.add(auditEvent("rollback", "e1"));
      throw new Error("rolled back");
    };
    expect(() => state.storage.transactionSync(fail)).toThrow("rolled back");
    await outbox.drain();
    expect(await idsOf("rollback")).toEqual([]);
  }));

test("events outlast a D1 outage, retried less and less often", () =>
  withOutbox("outage", async (outbox, d1) => {
    const event = auditEvent("outage", "e1");
    const at = Date.parse(event.at);
    d1.intercept = outage;
    outbox.add(event);
    await outbox.drain();
    outbox.add(auditEvent("outage", "e2"));
    await outbox.drain();
    const delays = [0, 10_000, 3_600_000].map((age) => outbox.dueAt(at + age) - at - age);
    expect(delays).toEqual([1000, 5000, 30_000]);

    d1.intercept = undefined;
    await outbox.drain();
    expect(await idsOf("outage")).toEqual(["e1", "e2"]);
    expect(outbox.dueAt(Date.now())).toBeUndefined();
  }));

test("a batch that D1 took but never acknowledged is logged once", () =>
  withOutbox("twice", async (outbox, d1) => {
    d1.intercept = (sql, send) => send().then(() => outage(sql, send));
    outbox.add(auditEvent("twice", "e1"));
    await outbox.drain();
    expect(await idsOf("twice")).toEqual(["e1"]);

    d1.intercept = undefined;
    outbox.add(auditEvent("twice", "e2"));
    outbox.add(auditEvent("twice", "e2"));
    outbox.add(auditEvent("another", "e1"));
    await outbox.drain();
    expect(await idsOf("twice")).toEqual(["e1", "e2"]);
    expect(await idsOf("another")).toEqual(["e1"]);
  }));

test("an event that is added during a delivery is neither lost nor sent ahead", () =>
  withOutbox("during", async (outbox, d1) => {
    let second: Promise<void> | undefined;
    d1.intercept = (_, send) => {
      d1.intercept = undefined;
      outbox.add(auditEvent("during", "e2"));
      second = outbox.drain();
      return scheduler.wait(20).then(send);
    };
    outbox.add(auditEvent("during", "e1"));
    await outbox.drain();
    await second;
    expect(await idsOf("during")).toEqual(["e1", "e2"]);
    expect(d1.trips).toHaveLength(2);
  }));

test("a backlog drains within D1's limits, and an oversized event holds up nothing", () =>
  withOutbox("backlog", async (outbox, d1) => {
    const inputs = [
      { note: "€".repeat(800_000) },
      ...Array(40).fill({ note: "€".repeat(85_000) }),
      ...Array(1200).fill(undefined),
    ];
    for (const [n, input] of inputs.entries())
      outbox.add(auditEvent("backlog", `e${n}`, { input }));
    await outbox.drain();

    const log = await logOf("backlog");
    expect(log.map(({ id }) => id)).toEqual(inputs.map((_, n) => `e${n}`));
    expect(log[0].input).toEqual({ "*": "left out: too large to record" });
    expect(log[40].input).toEqual(inputs[40]);
    expect(d1.largest.bytes).toBeLessThan(2_000_000);
    expect(d1.largest.parameters).toBeLessThan(100);
  }));

test("a tenant's alarm delivers what an outage kept back, then stops", async () => {
  const tenant = env.TENANTS.getByName("alarm");
  const alarmOf = () => runInDurableObject(tenant, (_, state) => state.storage.getAlarm());
  await env.DB.exec("ALTER TABLE audit_events RENAME TO away");
  expect(await tenant.record(auditEvent("alarm", "e1"))).toMatchObject({ ok: true });
  await scheduler.wait(200);
  await runDurableObjectAlarm(tenant);
  await expect.poll(alarmOf).not.toBeNull();

  await env.DB.exec("ALTER TABLE away RENAME TO audit_events");
  await expect.poll(() => idsOf("alarm")).toEqual(["e1"]);
  await expect.poll(alarmOf).toBeNull();
});
