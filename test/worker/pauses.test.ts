import { afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { officeBundle, refundWith } from "../support/approvals.ts";
import { gatewayInWorker } from "../support/in-worker.ts";
import { SHOP_TOOLS } from "../support/shop.ts";

const pass = (ms) => vi.setSystemTime(Date.now() + ms);
const tools = [...SHOP_TOOLS, { name: "search", effect: "read", runsAt: "provider" }];

let gateway;
beforeAll(async () => {
  const bundle = officeBundle(
    {
      assistant: { tools, delegates: ["watched"] },
      watched: { mode: "observe" },
      matching: { tools: refundWith({ match: "refund_g*" }) },
      patient: { deferAfter: "0s", authorizeTimeout: "72h" },
      waiting: { deferAfter: "10m", authorizeTimeout: "72h" },
    },
    {},
  );
  bundle.roles.member.permissions.push({
    action: "execute",
    resourceType: "tool",
    ids: ["search"],
  });
  bundle.roles.operator = { permissions: [{ action: "write", resourceType: "policy" }] };
  gateway = await gatewayInWorker(bundle);
});
afterEach(() => vi.useRealTimers());

function shop() {
  const tenantId = crypto.randomUUID();
  const user = gateway.user(tenantId);
  const path = `/pauses/${tenantId}`;
  return {
    tenantId,
    user,
    attach: (agent) => user.attach("thread-1", agent),
    allow: ({ authorizationId }) =>
      user.request("POST", `/v1/approvals/${authorizationId}`, { allow: true }),
    async pause(scope = {}) {
      await scheduler.wait(2);
      return gateway.administer("PUT", path, { reason: "an incident", tenantId, ...scope });
    },
    lift: () => gateway.administer("DELETE", path),
  };
}

const PAUSED = { status: "denied", code: "paused", reason: "paused by an operator: an incident" };

test("a pause covers what matches all that it names, and nothing else", async () => {
  const { tenantId, attach, pause, lift } = shop();
  const [mine, colleagues] = [await attach(), await gateway.user(tenantId, "user-2").attach()];
  const [otherAgent, otherTenant] = [await attach("patient"), await shop().attach()];
  await pause({ agent: "assistant", tool: "refund_order", principalId: "user-1" });

  const refund = (run) => run.call("refund_order", { amount: 1 });
  expect(await refund(mine)).toMatchObject(PAUSED);
  expect((await mine.call("lookup_order", {})).status).toBe("allowed");
  for (const run of [colleagues, otherAgent, otherTenant])
    expect((await refund(run)).status).toBe("allowed");
  await lift();
  expect((await refund(mine)).status).toBe("allowed");
});

test("it holds in observe mode and for can, and hides a tool whose calls no guard sees", async () => {
  const { tenantId, user, attach, pause } = shop();
  const listed = async () =>
    (await (await attach()).post("tools", { agent: "assistant" })).tools.map(({ name }) => name);
  expect(await listed()).toContain("search");
  await pause();
  expect(await (await attach("watched")).call("lookup_order", {})).toMatchObject(PAUSED);
  const resource = { type: "tool", id: "lookup_order", tenantId };
  const can = await user.request("POST", "/v1/can", {
    action: "execute",
    resource,
    agent: "assistant",
  });
  expect(can.body).toMatchObject({ allow: false, code: "paused" });
  expect(await listed()).toEqual(["lookup_order", "refund_order"]);
});

describe("an approved call", () => {
  test("is parked from that instant, and released once the pause is lifted", async () => {
    const { user, attach, allow, pause, lift } = shop();
    const call = (await attach()).attempt("refund_order", { amount: 240 });
    const reply = await call.ask();
    await pause({ tool: "refund_order" });
    expect((await user.request("GET", "/v1/approvals")).body.approvals).toMatchObject([
      { paused: "an incident" },
    ]);
    expect((await allow(reply)).status).toBe(204);
    expect((await call.ask()).status).toBe("parked");
    await lift();
    expect((await call.ask()).status).toBe("allowed");
  });

  test("is denied as paused once its deadline has passed", async () => {
    const { attach, allow, pause } = shop();
    const call = (await attach()).attempt("refund_order", { amount: 240 });
    await allow(await call.ask());
    await pause({ tool: "refund_order" });
    for (let waited = 0; waited < 300_000; waited += 20_000) {
      expect((await call.ask()).status).toBe("parked");
      pass(20_000);
    }
    expect(await call.ask()).toMatchObject(PAUSED);
  });

  test("that can be deferred keeps its caller until deferAfter", async () => {
    const { attach, allow, pause } = shop();
    const call = (await attach("waiting")).attempt("refund_order", { amount: 240 });
    await allow(await call.ask());
    await pause({ tool: "refund_order" });
    for (const _ of [1, 2, 3]) {
      pass(6000);
      expect((await call.ask()).status).toBe("parked");
    }
    pass(11_000);
    expect((await call.ask()).status).toBe("deferred");
  });

  test("that was deferred cannot be claimed during a pause, and can be after it", async () => {
    const { attach, allow, pause, lift } = shop();
    const reply = await (await attach("patient")).attempt("refund_order", { amount: 240 }).ask();
    await allow(reply);
    await pause();
    const { run } = await gateway.resume(reply.resumeId, "patient");
    const claim = run.attempt("refund_order", { amount: 240 });
    expect((await claim.ask()).status).toBe("parked");
    await lift();
    expect(await claim.ask()).toMatchObject({ status: "allowed", callId: reply.callId });
  });
});

test("runs under way end, with their children: a pending call is deferred if it can be, or else denied", async () => {
  const { tenantId, attach, allow, pause, lift } = shop();
  const [live, waiting] = [await attach(), await attach("waiting")];
  const child = gateway.runWith((await live.post("children", { agent: "watched" })).runToken);
  const [denied, deferred] = [live, waiting].map((run) =>
    run.attempt("refund_order", { amount: 240 }),
  );
  await denied.ask();
  await deferred.ask();
  await pause();

  // Nobody asks the conversations: they find out by themselves.
  await expect.poll(() => gateway.story(tenantId)).toContain("denied:paused");
  expect(await denied.ask()).toMatchObject(PAUSED);
  const reply = await deferred.ask();
  expect(reply.status).toBe("deferred");
  await lift();
  expect(await child.call("lookup_order", {})).toMatchObject(PAUSED);
  expect((await live.post("tools", { agent: "assistant" })).error.code).toBe("unauthorized");

  await allow(reply);
  const { run } = await gateway.resume(reply.resumeId, "waiting");
  expect((await run.attempt("refund_order", { amount: 240 }).ask()).status).toBe("allowed");
});

test("a run that is opened during a pause opens no child, unless the pause names a tool", async () => {
  const { tenantId, attach, pause } = shop();
  await pause({ agent: "assistant" });
  const run = await attach();
  const open = () => run.post("children", { agent: "watched" });
  expect((await open()).error).toMatchObject({ code: "forbidden", message: PAUSED.reason });
  await expect.poll(() => gateway.story(tenantId)).toContain("denied:paused");
  await pause({ agent: "assistant", tool: "refund_order" });
  expect(await open()).toHaveProperty("runToken");
});

describe("a tenant's operator", () => {
  const put = (who, name, body = {}) =>
    who.request("PUT", `/v1/admin/pauses/${name}`, { reason: "ours", ...body });

  test("pauses only their own tenant, under names of its own, and each change is audited there", async () => {
    const [ours, theirs] = [shop(), shop()];
    const [operator, neighbour] = [ours, theirs].map(({ tenantId }) =>
      gateway.user(tenantId, "op", ["operator"]),
    );
    expect((await put(ours.user, "stop")).status).toBe(403);
    expect((await put(operator, "stop", { tenantId: theirs.tenantId })).status).toBe(403);
    expect((await put(operator, "stop")).status).toBe(200);
    expect((await (await ours.attach()).call("lookup_order", {})).code).toBe("paused");
    expect((await (await theirs.attach()).call("lookup_order", {})).status).toBe("allowed");

    expect((await neighbour.request("GET", "/v1/admin/pauses")).body.pauses).toEqual([]);
    expect((await ours.user.request("GET", "/v1/admin/pauses")).status).toBe(403);
    expect((await neighbour.request("DELETE", "/v1/admin/pauses/stop")).status).toBe(404);
    expect(
      (await neighbour.request("DELETE", `/v1/admin/pauses/stop?tenant=${ours.tenantId}`)).status,
    ).toBe(403);
    expect((await gateway.administer("DELETE", "/pauses/stop")).status).toBe(404);
    expect(
      (await gateway.administer("DELETE", `/pauses/stop?tenant=${ours.tenantId}`)).status,
    ).toBe(200);
    const { events } = (
      await gateway.administer("GET", `/tenants/${ours.tenantId}/audit?kind=policy_changed`)
    ).body;
    expect(events).toMatchObject([
      {
        principalId: "op",
        resource: { type: "pause", id: "stop" },
        reason: `paused tenant ${ours.tenantId}: ours`,
      },
      { principalId: "ADMIN_TOKEN", resource: { type: "pause", id: "stop" } },
    ]);
  });

  test("can neither lift nor replace the administrator's pause", async () => {
    const { tenantId, attach, pause } = shop();
    const operator = gateway.user(tenantId, "op", ["operator"]);
    await pause();
    const lift = async () =>
      (await operator.request("DELETE", `/v1/admin/pauses/${tenantId}`)).status;
    expect(await lift()).toBe(403);
    await put(operator, tenantId, { tool: "delete_customer" });
    expect(await lift()).toBe(200);
    expect((await operator.request("DELETE", `/v1/admin/pauses/${tenantId}?tenant=*`)).status).toBe(
      403,
    );
    expect(await (await attach()).call("lookup_order", {})).toMatchObject(PAUSED);
  });

  test("is held to a limit", async () => {
    const operator = gateway.user(shop().tenantId, "op", ["operator"]);
    let reply;
    for (let n = 0; n < 100 && reply?.status !== 413; n++)
      reply = await put(operator, n, { reason: "€".repeat(500) });
    expect(reply.body.error.message).toContain("32 KiB");
  });
});

test("a misspelt name is set, with a warning", async () => {
  const { body } = await shop().pause({ tool: "refund_ordr" });
  expect(body.warnings).toEqual([
    'this pause stops nothing, since there is no tool "refund_ordr"; did you mean "refund_order"?',
  ]);
});

test("a tool that a pattern matches is paused by its entry's name, and the inbox and the warning agree", async () => {
  const { user, attach, pause } = shop();
  const run = await attach("matching");
  await run.post("tools", { agent: "matching", tools: ["refund_gift"] });
  await run.attempt("refund_gift", { amount: 240 }).ask();
  const shown = async () => (await user.request("GET", "/v1/approvals")).body.approvals[0].paused;

  expect((await pause({ tool: "refund_gift" })).body.warnings).toEqual([
    'this pause stops nothing, since "refund_gift" is matched by the entry "refund_order"; pause that',
  ]);
  expect(await shown()).toBeUndefined();
  await pause({ tool: "refund_order" });
  expect(await shown()).toBe("an incident");
});

test.for(["tenantId", "principalId"])("a %s of * is set, with a warning", async (key) => {
  const { pause, lift } = shop();
  const { body } = await pause({ [key]: "*" });
  await lift();
  expect(body.warnings).toEqual([
    'this pause stops nothing, since "*" is not a wildcard; to cover all, leave it out',
  ]);
});

test("a pause that takes another's name says what it lets run again, and so does the audit log", async () => {
  const { tenantId, pause } = shop();
  const warningsOf = async (scope) => (await pause(scope)).body.warnings;
  const first = { agent: "assistant", tool: "refund_order" };
  for (const same of [first, first, { agent: "assistant" }]) {
    expect(await warningsOf(same)).toEqual([]);
  }
  const lifted = `the pause of agent assistant, tenant ${tenantId}`;
  expect(await warningsOf({ agent: "patient" })).toEqual([
    `this replaces ${lifted}, which no longer holds; to keep both, give each its own name`,
  ]);
  const { events } = (await gateway.administer("GET", `/tenants/${tenantId}/audit`)).body;
  expect(events.at(-1).reason).toContain(`in place of ${lifted}`);
});

test("a pause whose name moves to another tenant ends in the first one's log, and neither log names the other", async () => {
  const [first, second] = [shop(), shop()];
  const reasonsOf = async ({ tenantId }) =>
    (await gateway.administer("GET", `/tenants/${tenantId}/audit`)).body.events.map(
      ({ reason }) => reason,
    );
  await first.pause();
  const { warnings } = (await first.pause({ tenantId: second.tenantId })).body;
  expect(warnings).toEqual([expect.stringContaining(`the pause of tenant ${first.tenantId}`)]);
  expect((await reasonsOf(first)).at(-1)).toBe(`lifted the pause of tenant ${first.tenantId}`);
  expect(await reasonsOf(second)).toEqual([`paused tenant ${second.tenantId}: an incident`]);
  expect((await (await first.attach()).call("lookup_order", {})).status).toBe("allowed");

  expect((await first.pause({ tenantId: undefined })).body.warnings).toEqual([]);
  expect([(await first.lift()).status, (await first.lift()).status]).toEqual([200, 404]);
  expect((await reasonsOf(second)).at(-1)).toBe(
    `replaced the pause of tenant ${second.tenantId} with one of everything`,
  );
});
