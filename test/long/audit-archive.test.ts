import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import * as fc from "fast-check";
import { CompactSign, decodeJwt, importPKCS8 } from "jose";
import { describe, expect, onTestFinished, test } from "vitest";
import { generateKeys } from "../../src/cli/audit/keys.ts";
import { auditEvent } from "../support/audit-event.ts";
import { auditCommand, storeEvents, verifyLive } from "../support/audit-log.ts";
import { countersign, folderWith } from "../support/cli.ts";
import { startGateway } from "../support/gateway.ts";
import { serve } from "../support/mcp.ts";
import { newChat, shopBundle } from "../support/shop.ts";

const HOUR = 3_600_000;
const TENANTS = ["acme", "ünï/côdé"];
const { privateKey, publicKey } = generateKeys();

async function start(vars = {}, options = {}) {
  const gateway = await startGateway({
    archive: true,
    vars: { AUDIT_SIGNING_KEY: privateKey, ...vars },
    ...options,
  });
  onTestFinished(() => gateway.stop());
  const now = Date.now();
  const all = [];
  return Object.assign(gateway, {
    all,
    of: (tenant) => all.filter(({ tenantId }) => tenantId === tenant),
    async add(hoursAgo, count) {
      const events = Array.from({ length: count }, (_, n) =>
        auditEvent(TENANTS[n % 3 === 2 ? 1 : 0], `e${all.length + n}`, {
          at: new Date(now - hoursAgo * HOUR + n).toISOString(),
          kind: n % 2 ? "denied" : "executed",
          principalId: `user-${n % 5}`,
          summary: `Refund É-${n % 7}`,
          input: { orderId: `Order-${all.length + n}` },
        }),
      );
      all.push(...events);
      await storeEvents(gateway, events);
    },
    /** Seals, and runs again as if that had been an hour ago. The counts are of the first run, but for `evicted`. */
    async sealAndEvict() {
      const report = await gateway.seal();
      await backdateCheckpoints(gateway);
      return { ...report, evicted: (await gateway.seal()).evicted };
    },
    inD1: () => gateway.db.prepare("select count(*) as n from audit_events").first("n"),
  });
}

async function backdateCheckpoints({ db }) {
  const pem = `-----BEGIN PRIVATE KEY-----\n${privateKey}\n-----END PRIVATE KEY-----`;
  const key = await importPKCS8(pem, "EdDSA");
  const at = new Date(Date.now() - HOUR).toISOString();
  for (const { jws } of (await db.prepare("select jws from audit_checkpoints").all()).results) {
    const earlier = await new CompactSign(Buffer.from(JSON.stringify({ ...decodeJwt(jws), at })))
      .setProtectedHeader({ alg: "EdDSA" })
      .sign(key);
    await db.prepare("update audit_checkpoints set jws = ? where jws = ?").bind(earlier, jws).run();
  }
}

async function readAll(gateway, tenant, query = {}) {
  const found = [];
  for (let page = { more: true, next: query.after }; page.more; ) {
    const search = new URLSearchParams({
      limit: 1000,
      ...query,
      ...(page.next && { after: page.next }),
    });
    const path = `/v1/admin/tenants/${encodeURIComponent(tenant)}/audit?${search}`;
    page = (await gateway.request("GET", path, { token: gateway.adminToken })).body;
    found.push(...page.events);
    found.next = page.next;
  }
  return found;
}

const idsOf = (events) => events.map(({ id }) => id);

test("ten windows of events pass through a D1 of flat size, and each is found, exported and verified", {
  timeout: 240_000,
}, async () => {
  const gateway = await start({ AUDIT_WINDOW_MB: 1 });
  const sizes = [];
  let cursor;
  const followed = [];
  for (let hoursAgo = 48; hoursAgo > 8; hoursAgo--) {
    await gateway.add(hoursAgo, 600);
    expect(await gateway.sealAndEvict()).toMatchObject({
      sealed: 600,
      archived: 600,
      failures: [],
      more: false,
    });
    sizes.push((await gateway.db.prepare("select 1").run()).meta.size_after);
    if (hoursAgo % 9 > 0) continue;
    const page = await readAll(gateway, "acme", cursor && { after: cursor });
    followed.push(...page);
    cursor = page.next;
  }
  expect(Math.max(...sizes)).toBeLessThanOrEqual(1e6);
  expect(gateway.all.length / (await gateway.inD1())).toBeGreaterThanOrEqual(10);
  expect(await gateway.inD1()).toBeGreaterThan(0);
  expect(idsOf(followed)).toEqual(idsOf(gateway.of("acme")));

  for (const tenant of TENANTS) {
    const own = gateway.of(tenant);
    expect(idsOf(await readAll(gateway, tenant, { order: "newest" }))).toEqual(
      idsOf(own).reverse(),
    );
    expect(await verifyLive(gateway, tenant, [publicKey])).toMatchObject({
      code: 0,
      events: own.length,
    });
    const out = await folderWith();
    await auditCommand(gateway, "export", "--tenant", tenant, "--out", out);
    const exported = await readFile(join(out, "events-000001.ndjson"), "utf8");
    expect(exported === own.map((it) => `${JSON.stringify(it)}\n`).join("")).toBe(true);
    expect((await countersign(["audit", "verify", out, "--key", publicKey])).code).toBe(0);
  }
});

test("any search gives the same events once some have left D1, from a cursor of before too", {
  timeout: 240_000,
}, async () => {
  const gateway = await start();
  for (const hoursAgo of [100, 75, 50, 25, 1]) await gateway.add(hoursAgo, 30);
  await gateway.sealAndEvict();
  await gateway.add(0.1, 9);
  const time = fc.constantFrom(...gateway.all.map(({ at }) => at));
  const filters = {
    order: fc.constantFrom("oldest", "newest"),
    limit: fc.constantFrom(7, 20, 1000),
    kind: fc.constantFrom("denied", "executed"),
    principalId: fc.constant("user-1"),
    resourceId: fc.constant("refund_order"),
    q: fc.constantFrom("REFUND É-3", "é-3", "order-4", '"orderId":"Order-1"'),
    since: time,
    until: time,
  };
  const path = (query) => `/v1/admin/tenants/acme/audit?${new URLSearchParams(query)}`;
  const cursorAfter = async (limit) =>
    (await gateway.request("GET", path({ limit }), { token: gateway.adminToken })).body.next;
  const cursor = fc.constantFrom(...(await Promise.all([1, 20, 21, 55, 60, 90].map(cursorAfter))));
  const sparse = Object.entries({ ...filters, after: cursor, through: cursor }).map(([name, it]) =>
    fc.option(it, { freq: 2 }).map((value) => (value === null ? [] : [[name, value]])),
  );
  const samples = await fc.sample(fc.tuple(...sparse), { seed: 17, numRuns: 250 });
  const queries = samples.map((it) => Object.fromEntries(it.flat()));
  async function answers() {
    const found = [];
    for (const query of queries) found.push([query, idsOf(await readAll(gateway, "acme", query))]);
    return found;
  }

  const before = await answers();
  expect(before.filter(([, ids]) => ids.length > 0).length).toBeGreaterThan(80);
  await gateway.restart({ AUDIT_WINDOW: "40h" });
  expect(await gateway.seal()).toMatchObject({ evicted: 90 });
  expect(await answers()).toEqual(before);

  const stats = await gateway.request("GET", "/v1/admin/tenants/acme/audit/stats", {
    token: gateway.adminToken,
  });
  expect(stats.body.complete).toBe(false);
});

test("nothing leaves D1 unsealed, or while it may still be delivered again", async () => {
  const gateway = await start({ AUDIT_WINDOW_MB: 0.001, AUDIT_SIGNING_KEY: undefined });
  await gateway.add(48, 6);
  await gateway.sealAndEvict();
  expect(await gateway.inD1()).toBe(6);
  await gateway.restart({ AUDIT_SIGNING_KEY: privateKey });
  // However old they are, they may have arrived just now, after an outage.
  expect(await gateway.seal()).toMatchObject({ archived: 6, evicted: 0 });
  await backdateCheckpoints(gateway);
  await gateway.add(47, 3);
  expect(await gateway.seal()).toMatchObject({ archived: 3, evicted: 6 });
});

test("retention reaches the archive, where a changed or deleted object is found", async () => {
  const gateway = await start({ AUDIT_WINDOW: "24h" });
  for (const hoursAgo of [200, 150, 100, 50, 1]) await gateway.add(hoursAgo, 3);
  await gateway.sealAndEvict();
  await gateway.restart({ AUDIT_RETENTION: "120h" });
  expect(await gateway.seal()).toMatchObject({ pruned: 6 });
  expect(await verifyLive(gateway, "acme", [publicKey])).toMatchObject({
    code: 0,
    events: 6,
    pruned: 4,
  });
  const bucket = await gateway.bucket();
  const [first, second, ...rest] = (await bucket.list({ prefix: "YWNtZQ/" })).objects;
  expect(rest).toHaveLength(1);

  await bucket.put(
    second.key,
    (await (await bucket.get(second.key)).text()).replace("Order-9", "Order-8"),
  );
  const problems = async () =>
    (await verifyLive(gateway, "acme", [publicKey])).problems.map((it) => it.message);
  expect(await problems()).toEqual(["event 7 was changed"]);
  await bucket.delete(first.key);
  expect(await problems()).toEqual(["the checkpoints of events 5 to 6 are missing before this"]);
});

test.for([
  ["stay", 1],
  ["are moved away", 0],
])("after a restore of D1, if the later objects %s, verify exits %s", async ([objects, code]) => {
  const gateway = await start({ AUDIT_WINDOW: "1h" });
  const eachTable = (sqlOf) =>
    gateway.db.exec(
      ["events", "checkpoints", "chains", "progress"]
        .map((it) => sqlOf(`audit_${it}`, it === "events" ? "seq, event" : "*"))
        .join("\n"),
    );
  await gateway.add(9, 3);
  await gateway.sealAndEvict();
  await gateway.add(8, 3);
  await eachTable((it, columns) => `create table old_${it} as select ${columns} from ${it}`);
  await gateway.add(7, 3);
  await gateway.seal();
  await eachTable((it) => `delete from ${it}\ninsert into ${it} select * from old_${it}`);

  const archived = "select seq from audit_progress where job = 'archived'";
  const [position, bucket] = [
    await gateway.db.prepare(archived).first("seq"),
    await gateway.bucket(),
  ];
  for (const { key } of objects === "stay" ? [] : (await bucket.list()).objects)
    if (Number.parseInt(key.split("/")[1], 10) > position) await bucket.delete(key);
  await gateway.add(6, 3);
  await gateway.seal();
  expect(await verifyLive(gateway, "acme", [publicKey])).toMatchObject({ code: 0, events: 6 });
  await gateway.sealAndEvict();
  expect(await verifyLive(gateway, "acme", [publicKey])).toMatchObject({ code });
});

test("a tenant with the longest id is archived too, and holds up no other", async () => {
  const gateway = await start({ AUDIT_WINDOW: "1h" });
  const tenants = ["語".repeat(256), `${"語".repeat(255)}a`, "語".repeat(250)];
  const at = new Date(Date.now() - 50 * HOUR).toISOString();
  await storeEvents(
    gateway,
    tenants.map((it, n) => auditEvent(it, `long-${n}`, { at })),
  );
  await gateway.add(48, 3);
  expect(await gateway.sealAndEvict()).toMatchObject({ archived: 6, evicted: 6, failures: [] });
  for (const [n, tenant] of tenants.entries())
    expect(idsOf(await readAll(gateway, tenant))).toEqual([`long-${n}`]);
});

test("tenants are listed a page at a time, also one whose events have all left D1", async () => {
  const gateway = await start({ AUDIT_WINDOW: "1h" });
  await gateway.add(48, 3);
  await gateway.sealAndEvict();
  await gateway.publish(shopBundle());
  await gateway.setMember("new", "m", ["support"]);
  const list = (query, token = gateway.adminToken) =>
    gateway.request("GET", `/v1/admin/tenants?${query}`, { token });
  const { body } = await list("limit=2");
  expect(body.tenants).toEqual(["acme", "new"]);
  expect((await list(`after=${body.next}`)).body).toEqual({ tenants: [TENANTS[1]], next: null });
  const { token } = await newChat(gateway);
  expect((await list("", token)).status).toBe(403);
  expect((await gateway.request("POST", "/v1/admin/audit/seal", { token })).status).toBe(403);
});

test("through a queue, the events of many conversations reach D1 in shared batches, once each", async () => {
  const gateway = await start({}, { queue: true, bundle: shopBundle() });
  const chat = await newChat(gateway);
  const refunds = Array.from({ length: 20 }, async (_, n) => {
    const other = await newChat(gateway, "assistant", { ...chat.who, sub: `user-${n}` });
    const amount = n === 0 ? "€".repeat(60_000) : 5;
    await (await other.attach()).attempt("refund_order", { amount }).ask();
  });
  await Promise.all(refunds);
  await expect.poll(chat.story).toHaveLength(20);
  // The events of one statement have consecutive positions.
  const starts =
    "select count(*) as n from audit_events where seq - 1 not in (select seq from audit_events)";
  expect(await gateway.db.prepare(starts).first("n")).toBeLessThan(8);
});

describe("the sink", () => {
  async function startSink(gateway) {
    const sink = { events: [], requests: [], statusOf: (_body) => 200 };
    const server = await serve(async (request, response) => {
      const body = await text(request);
      const status = sink.statusOf(body);
      sink.requests.push(request.headers);
      if (status === 200)
        sink.events.push(
          ...body
            .trimEnd()
            .split("\n")
            .map((line) => JSON.parse(line)),
        );
      if (status) response.writeHead(status).end();
    });
    onTestFinished(() => server.stop());
    const headers = { Authorization: { secret: "BACKEND_KEY" } };
    await gateway.publish({
      ...shopBundle(),
      auditSink: { url: server.url, format: "ndjson", headers },
    });
    return sink;
  }
  const ofTenants = ({ events }) => events.filter(({ tenantId }) => tenantId !== "*");

  test("gets every event once, in order, with its headers and with no key for sealing", async () => {
    const gateway = await start({ AUDIT_SIGNING_KEY: undefined });
    await gateway.add(5, 1200);
    const sink = await startSink(gateway);
    expect(await gateway.seal()).toMatchObject({ posted: 1201 });
    expect(await gateway.seal()).toMatchObject({ posted: 0 });
    expect(ofTenants(sink)).toEqual(gateway.all);
    expect(sink.requests[0]).toMatchObject({
      authorization: gateway.backendKey,
      "content-type": "application/x-ndjson",
    });
  });

  test.for([503, undefined])(
    "that answers %s delays nothing, and later gets what has left D1",
    async (status) => {
      const gateway = await start({ AUDIT_WINDOW: "24h" });
      for (const hoursAgo of [100, 50, 1]) await gateway.add(hoursAgo, 30);
      const sink = await startSink(gateway);
      sink.statusOf = () => status;
      expect(await gateway.sealAndEvict()).toMatchObject({
        sealed: 91,
        evicted: 60,
        failures: [{ job: "posted" }],
      });
      const { body } = await gateway.request("GET", "/v1/admin/diagnostics", {
        token: gateway.adminToken,
      });
      expect(
        body.findings.filter((it) => it.check === "audit" && it.status !== "ok"),
      ).toMatchObject([
        { status: "warning", message: expect.stringContaining("minutes to be posted") },
      ]);

      let answered = 0;
      sink.statusOf = () => (++answered === 3 ? 500 : 200);
      await gateway.seal();
      expect(await gateway.seal()).toMatchObject({ failures: [] });
      expect(idsOf(ofTenants(sink)).sort()).toEqual(idsOf(gateway.all).sort());
    },
  );

  test.for([
    [400, "D1"],
    [413, "D1"],
    [400, "the archive"],
  ])(
    "that answers %s to one event in %s is told of it, and gets the rest",
    async ([status, place]) => {
      const gateway = await start({ AUDIT_WINDOW: "1h" });
      await gateway.add(6, 10);
      const at = new Date(Date.now() - 5 * HOUR).toISOString();
      await storeEvents(gateway, [auditEvent("acme", "odd", { at, principalId: "<script>" })]);
      await gateway.add(4, 10);
      if (place !== "D1") await gateway.sealAndEvict();
      const sink = await startSink(gateway);
      sink.statusOf = (body) => (body.includes("<script>") ? status : 200);
      expect(await gateway.seal()).toMatchObject({ failures: [] });
      expect(idsOf(ofTenants(sink)).sort()).toEqual(idsOf(gateway.all).sort());
      expect(sink.events.filter(({ kind }) => kind === "misconfigured")).toMatchObject([
        { resource: { type: "event", id: "odd" }, reason: expect.stringContaining("acme") },
      ]);
      await expect.poll(() => gateway.logs.join()).toContain("audit_event_refused");
    },
  );

  test.for([400, 401, 413])("that answers %s to everything loses nothing", async (status) => {
    const gateway = await start();
    await gateway.add(5, 20);
    const sink = await startSink(gateway);
    sink.statusOf = () => status;
    expect((await gateway.seal()).failures).toMatchObject([{ job: "posted" }]);
    // It recovers just in time for the last request of a run.
    let left = sink.requests.length;
    sink.statusOf = () => (--left > 0 ? status : 200);
    expect(await gateway.seal()).toMatchObject({ failures: [] });
    expect(ofTenants(sink)).toEqual(gateway.all);
  });

  test("catches up from the archive with several blocks in a post", async () => {
    const gateway = await start({ AUDIT_WINDOW: "1h" });
    for (let days = 24; days > 0; days -= 2) await gateway.add(days * 24, 3);
    expect(await gateway.sealAndEvict()).toMatchObject({ evicted: 36 });
    const sink = await startSink(gateway);
    expect(await gateway.seal()).toMatchObject({ posted: 37 });
    expect(ofTenants(sink)).toEqual(TENANTS.flatMap(gateway.of));
    expect(sink.requests).toHaveLength(5);
  });

  test("that cannot be reached is not reported as slow", async () => {
    const gateway = await start();
    const server = await serve((request) => request.socket.destroy());
    onTestFinished(() => server.stop());
    await gateway.publish({ ...shopBundle(), auditSink: { url: server.url, format: "ndjson" } });
    expect((await gateway.seal()).failures).toMatchObject([
      { job: "posted", message: expect.stringContaining("could not be reached") },
    ]);
  });

  test("that takes only small bodies gets all the same, less an input that is too large", async () => {
    const gateway = await start();
    await gateway.add(5, 50);
    await storeEvents(gateway, [
      auditEvent("acme", "large", { input: { text: "x".repeat(9000) } }),
    ]);
    const sink = await startSink(gateway);
    sink.statusOf = (body) => (body.length > 4000 ? 413 : 200);
    await gateway.seal();
    expect(idsOf(ofTenants(sink))).toEqual([...idsOf(gateway.all), "large"]);
    expect(ofTenants(sink).at(-1).input).toEqual({ "*": "left out: too large to record" });
  });
});
