import { applyD1Migrations } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { exportPKCS8, generateKeyPair, jwtVerify } from "jose";
import { afterEach, expect, test, vi } from "vitest";
import { PolicyCache } from "../../src/server/db/policy-cache.ts";
import { verifyLog } from "../../src/tooling/audit/verify.ts";
import worker from "../../src/worker.ts";
import { loadStorage } from "../releases/storage.ts";
import { gatewayInWorker } from "../support/in-worker.ts";

const SNAPSHOTS = Object.entries(
  import.meta.glob("../releases/*/storage.json", { eager: true, import: "default" }),
);

afterEach(() => vi.useRealTimers());

test("there is a snapshot of some release", () => {
  expect(SNAPSHOTS).not.toEqual([]);
});

test.each(SNAPSHOTS)(
  "%s opens whole, and its parked call is released once",
  async (_, snapshot) => {
    vi.setSystemTime(snapshot.takenAt + 1000);
    await loadStorage(snapshot);
    await applyD1Migrations(env.DB, env.TEST_MIGRATIONS);
    PolicyCache.of(env.DB).forgetHead();
    const gateway = await gatewayInWorker();
    const { call, post } = gateway.runWith(snapshot.runToken);
    const refund = (amount, attempt?) => call("refund_order", { amount }, attempt);
    const rival = (amount, toolCallId) =>
      post("calls", {
        tool: "refund_order",
        input: { amount },
        toolCallId,
        attempt: `${toolCallId}-2`,
      });
    const { authorizationId } = snapshot;

    expect(await gateway.user("acme").transcript()).toMatchObject([
      { input: { amount: 240 }, output: "paid 240" },
      { input: { amount: 5 } },
      { input: { amount: 2000 }, authorizationId },
      { input: { amount: 13 }, isError: true },
    ]);
    expect((await refund(5, "released")).status).toBe("allowed");
    expect((await rival(5, "released")).code).toBe("already_released");

    // This manager holds the role by a stored membership alone.
    const manager = gateway.user("acme", "manager-2", []);
    expect((await manager.request("GET", "/v1/approvals")).body.approvals).toMatchObject([
      { authorizationId, approvedBy: ["user-1", "manager-1"] },
    ]);
    expect(await refund(2000, "parked")).toMatchObject({ status: "parked", authorizationId });
    await manager.request("POST", `/v1/approvals/${authorizationId}`, { allow: true });
    expect(await refund(2000, "parked")).toMatchObject({
      status: "allowed",
      input: { amount: 2000 },
    });
    expect((await rival(2000, "parked")).code).toBe("already_released");

    // The remembered answer, the total of 2,485 that it makes, and the tenant's own rule.
    expect((await refund(240)).status).toBe("allowed");
    expect((await refund(16)).reason).toBe("over budget");
    expect((await refund(13)).reason).toBe("not thirteen");

    const { d1, objects } = snapshot;
    const stored = [
      ...d1.rows.audit_events.map(({ event }) => event),
      ...objects.flatMap(({ rows }) => rows.outbox.map(({ json }) => json)),
    ].map((it) => JSON.parse(it));
    expect(stored.at(-1)).toMatchObject({ reason: "not thirteen" });
    await expect
      .poll(async () => (await gateway.administer("GET", "/tenants/acme/audit")).body.events)
      .toEqual(expect.arrayContaining(stored.filter(({ tenantId }) => tenantId === "acme")));
  },
);

test.each(SNAPSHOTS)(
  "%s has its events sealed and archived, and its cursors still work",
  async (_, snapshot) => {
    vi.setSystemTime(snapshot.takenAt + 40 * 86_400_000);
    await loadStorage({ ...snapshot, objects: [] });
    for (const { key } of (await env.TEST_BUCKET.list()).objects) await env.TEST_BUCKET.delete(key);
    await applyD1Migrations(env.DB, env.TEST_MIGRATIONS);
    PolicyCache.of(env.DB).forgetHead();
    const { privateKey, publicKey } = await generateKeyPair("EdDSA", { extractable: true });
    const gateway = await gatewayInWorker(undefined, {
      AUDIT_SIGNING_KEY: (await exportPKCS8(privateKey)).split("\n")[1],
      AUDIT_ARCHIVE: env.TEST_BUCKET,
    });
    const rowsInD1 = () => env.DB.prepare("select count(*) as n from audit_events").first("n");
    await worker.scheduled({}, gateway.settings);
    // However old, an event stays in D1 for 15 minutes after it is sealed.
    expect(await rowsInD1()).toBe(snapshot.d1.rows.audit_events.length);
    vi.setSystemTime(Date.now() + 16 * 60_000);
    await worker.scheduled({}, gateway.settings);
    expect(await rowsInD1()).toBe(0);

    const read = async (path) =>
      (await gateway.administer("GET", `/tenants/acme/audit${path}`)).body;
    const rows = snapshot.d1.rows.audit_events.filter(
      ({ event }) => JSON.parse(event).tenantId === "acme",
    );
    const { events } = await read(`?after=c${rows[1].seq.toString(36)}`);
    expect(events).toEqual(rows.slice(2).map(({ event }) => JSON.parse(event)));

    async function* linesOf(texts) {
      for (const text of texts) yield { text, where: text };
    }
    const statements = [
      ...(await read("/checkpoints")).checkpoints,
      (await read("/seal")).statements.end,
    ];
    const verified = await verifyLog({
      statements: linesOf(statements),
      events: linesOf((await read("")).events.map((it) => JSON.stringify(it))),
      open: async (jws) => (await jwtVerify(jws, publicKey)).payload,
    });
    expect(verified).toMatchObject({ events: rows.length, problems: [] });
  },
);
