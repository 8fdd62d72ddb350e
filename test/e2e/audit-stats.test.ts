import { afterAll, beforeAll, expect, test } from "vitest";
import { askForRefund, needs, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";
import { auditEvent } from "../support/audit-event.ts";
import { storeEvents } from "../support/audit-log.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat } from "../support/shop.ts";

let gateway: Gateway;
beforeAll(async () => {
  const tools = refundWith({ editable: true, remember: "input.amount <= approved.amount" });
  const restrictions = [
    onRefunds("large", "input.amount > 1000.0", needs(["manager"], 2)),
    onRefunds("ceiling", "input.amount > 5000.0", { deny: "Too much." }),
  ];
  const bundle = officeBundle(
    { assistant: { tools }, observed: { mode: "observe" } },
    { restrictions },
  );
  const auditor = { permissions: [{ action: "read", resourceType: "audit" }] };
  gateway = await startGateway({ bundle: { ...bundle, roles: { ...bundle.roles, auditor } } });
});
afterAll(() => gateway.stop());

const get = (tenant: string, rest: string, token = gateway.adminToken) =>
  gateway.request("GET", `/v1/admin/tenants/${tenant}/audit${rest}`, { token });

const NOTHING = {
  ...{ unasked: 0, approved: 0, rejected: 0, lapsed: 0, refused: 0 },
  ...{ asked: 0, edited: 0, remembered: 0, wouldAsk: 0, wouldRefuse: 0 },
  refusedAfterApproval: 0,
};

/** Once the log has its `last` event, the one tool's counts are these and no others. */
async function expectCounts(chat, last: string, counts: object) {
  await expect.poll(async () => (await chat.story()).at(-1)).toContain(last);
  const { tools } = (await get(chat.who.tenant, "/stats")).body;
  expect(tools.map(({ tool, waitedMs, ...rest }) => rest)).toEqual([{ ...NOTHING, ...counts }]);
}

test("a quorum's call counts once, and as approved only when it is full", async () => {
  const { chat, call, id, me, person } = await askForRefund(gateway, 2000);
  await me.answer(id);
  await (await person("manager-1", "manager")).answer(id);
  await expectCounts(chat, "approved", { asked: 1 });
  await (await person("manager-2", "manager")).answer(id);
  await call.ask();
  await call.report("done");
  await expectCounts(chat, "executed", { asked: 1, approved: 1 });
});

test("a yes and then a no is a no", async () => {
  const { chat, id, me, person } = await askForRefund(gateway, 2000);
  await me.answer(id);
  await (await person("manager-1", "manager")).answer(id, { allow: false });
  await expectCounts(chat, "denied", { asked: 1, rejected: 1 });
});

test("a call that is edited and asked again counts once", async () => {
  const { chat, call, id, me, person } = await askForRefund(gateway, 240);
  await me.answer(id, { allow: true, input: { orderId: "A-1", amount: 2000 } });
  const { authorizationId } = await call.ask();
  for (const sub of ["a", "b"]) await (await person(sub, "manager")).answer(authorizationId);
  await call.ask();
  await expectCounts(chat, "allowed_write", { asked: 1, approved: 1, edited: 1 });
});

test("an approval request that nobody settles is neither a yes nor a no", async () => {
  const { chat, run, id, me } = await askForRefund(gateway, 2000);
  await me.answer(id);
  await run.end();
  await expectCounts(chat, "denied", { asked: 1, lapsed: 1 });
  expect((await get(chat.who.tenant, "/stats")).body.tools[0].waitedMs).toBeUndefined();
});

test.for([
  ["a yes", {}, 0],
  ["a yes that is to be remembered", { remember: "10m" }, 0],
  ["an edit", { input: { orderId: "A-1", amount: 300 } }, 1],
])("a call that the policy refuses after %s is refused", async ([, answer, edited]) => {
  const { chat, call, id, me } = await askForRefund(gateway, 240);
  await me.answer(id, { allow: true, ...answer });
  await gateway.request("PUT", `/v1/admin/tenants/${chat.who.tenant}/policy`, {
    token: gateway.adminToken,
    body: { restrictions: [onRefunds("freeze", "true", { deny: "No refunds today." })] },
  });
  await call.ask();
  await expectCounts(chat, "denied", { asked: 1, refused: 1, refusedAfterApproval: 1, edited });
  const { buckets, tools } = (await get(chat.who.tenant, "/stats")).body;
  expect(buckets.filter(({ approved, refused }) => approved + refused > 0)).toMatchObject([
    { approved: 0, refused: 1 },
  ]);
  expect(tools[0].waitedMs).toBeDefined();
});

test("a released call stays approved when a second attempt at it is refused", async () => {
  const { chat, run, call, id, me } = await askForRefund(gateway, 240, "assistant", {
    toolCallId: "c",
  });
  await me.answer(id);
  await call.ask();
  await run.attempt("refund_order", { orderId: "A-1", amount: 240 }, { toolCallId: "c" }).ask();
  await expectCounts(chat, "already_released", { asked: 1, approved: 1 });
});

test("a remembered answer is not another yes", async () => {
  const { chat, run, call, id, me } = await askForRefund(gateway, 240);
  await me.answer(id, { allow: true, remember: "10m" });
  await call.ask();
  const freed = run.attempt("refund_order", { orderId: "A-1", amount: 200 });
  await freed.ask();
  await freed.report("done");
  await expectCounts(chat, "executed", { asked: 1, approved: 1, remembered: 1, unasked: 1 });
});

test("in observe mode nobody is asked and nothing is refused", async () => {
  const chat = await newChat(gateway, "observed");
  const run = await chat.attach();
  for (const amount of [240, 6000]) {
    const call = run.attempt("refund_order", { orderId: "A-1", amount });
    await call.ask();
    await call.report("done");
  }
  await expect.poll(chat.story).toHaveLength(6);
  await expectCounts(chat, "executed", { unasked: 2, wouldAsk: 1, wouldRefuse: 1 });
});

test("a refused call counts, and an approval request put to `can` does not", async () => {
  const { chat } = await askForRefund(gateway, 6000);
  const resource = {
    type: "tool",
    id: "refund_order",
    tenantId: chat.who.tenant,
    attributes: { agent: "assistant" },
  };
  const body = { action: "execute", resource, input: { orderId: "A-1", amount: 240 } };
  const refused = { ...body, input: { amount: 6000 } };
  for (const question of [body, { ...body, toolCallId: "call_1" }, refused]) {
    await gateway.request("POST", "/v1/can", { token: chat.token, body: question });
  }
  await expect.poll(chat.story).toHaveLength(4);
  await expectCounts(chat, "", { refused: 1 });
});

test("an approval request counts where it was asked, in the caller's own days, with the wait for its last answer", async () => {
  const calls = ["01T22:59:59.999", "01T23:00:00.000", "02T23:00:00.000", "21T22:59:59.999"];
  const events = calls.flatMap((time, n) => {
    const askedAt = Date.parse(`2026-01-${time}Z`);
    const after = (ms: number, id: string, fields: object) =>
      auditEvent("days", `${n}.${id}`, {
        ...{
          at: new Date(askedAt + ms).toISOString(),
          authorizationId: `auth_${n}`,
          toolCallId: "c",
        },
        ...fields,
      });
    return [
      after(0, "asked", { kind: "obligation", code: "requires-approval" }),
      after(5, "first", { kind: "approved", waitedMs: 5 }),
      after(n * 100_000 + 9, "second", { kind: "approved", waitedMs: n * 100_000 + 9 }),
      after(n * 100_000 + 9, "released", { kind: "allowed_write" }),
    ];
  });
  await storeEvents(gateway, events);
  const range = new URLSearchParams({
    since: "2026-01-02T00:00:00+01:00",
    until: "2026-01-22T00:00:00+01:00",
  });
  const { buckets, ...stats } = (await get("days", `/stats?${range}`)).body;
  expect(stats).toMatchObject({
    since: "2026-01-01T23:00:00.000Z",
    complete: true,
    bucketMs: 86_400_000,
    tools: [{ asked: 3, approved: 3, waitedMs: { median: 200_009, p90: 300_009 } }],
  });
  expect(buckets.map(({ approved }) => approved)).toEqual([1, 1, ...Array(17).fill(0), 1]);
});

test("tools past the limit are counted, and stay in the buckets", async () => {
  const refusal = (n: number) =>
    auditEvent("many", `e${n}`, {
      code: "not_discovered",
      toolCallId: "c",
      resource: { type: "tool", id: `t${n}` },
    });
  await storeEvents(
    gateway,
    Array.from({ length: 203 }, (_, n) => refusal(n)),
  );
  const { tools, toolsLeftOut, buckets } = (await get("many", "/stats")).body;
  expect([tools.length, toolsLeftOut, buckets.at(-1).refused]).toEqual([200, 3, 203]);
});

test("the figures need `read` on `audit`, in one's own tenant", async () => {
  const statusFor = async (tenant: string, roles: string[]) =>
    (await get("acme", "/stats", await gateway.token({ tenant, sub: "ann", roles }))).status;
  expect(await statusFor("acme", ["auditor"])).toBe(200);
  expect([await statusFor("acme", ["manager"]), await statusFor("globex", ["auditor"])]).toEqual([
    403, 403,
  ]);
});

test.for([
  ["/stats?since=2026-02-01&until=2026-01-01", "must be before `until`"],
  ["/stats?since=yesterday", "ISO 8601"],
  ["/stats?kind=denied", "kind"],
  ["?order=sideways", "order"],
])("%s is refused", async ([rest, cause]) => {
  const { status, body } = await get("acme", rest);
  expect([status, body.error.message]).toEqual([400, expect.stringContaining(cause)]);
});

test("any range has few buckets", async () => {
  const { buckets } = (await get("acme", "/stats?since=0001-01-01&until=9999-01-01")).body;
  expect(buckets).toHaveLength(48);
});
