import { afterAll, beforeAll, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat, shopBundle } from "../support/shop.ts";

const CEILING = {
  id: "ceiling",
  action: "execute",
  resourceType: "tool",
  ids: ["refund_order"],
  when: "input.amount > 4321.0",
  deny: "Too much.",
};
const on = (resourceType, action) => ({ permissions: [{ action, resourceType }] });
const bundle = shopBundle(undefined, { restrictions: [CEILING] });
Object.assign(bundle.roles, {
  reader: on("policy", "read"),
  evaluator: on("policy", "evaluate"),
  staffer: on("member", "read"),
});

let gateway: Gateway;
beforeAll(async () => {
  gateway = await startGateway({ bundle });
  const restrictions = [{ ...CEILING, id: "ours", when: "input.amount == 13.0", deny: "Not 13." }];
  await gateway.request("PUT", "/v1/admin/tenants/acme/policy", {
    token: gateway.adminToken,
    body: { restrictions },
  });
  await gateway.setMember("acme", "sam", ["support"]);
});
afterAll(() => gateway.stop());

const refund = (amount, principal: object = { roles: ["support"] }) => ({
  principal,
  call: { tool: "refund_order", input: { amount } },
});
const explain = (token, body, tenant = "acme") =>
  gateway.request("POST", `/v1/admin/tenants/${tenant}/policy/explain`, { token, body });
const user = (...roles) => gateway.token({ sub: "uma", tenant: "acme", roles });

test("the outcome is what a real call then gets", async () => {
  const chat = await newChat(gateway, "assistant", { tenant: "acme" });
  const run = await chat.attach();
  const IS = { allowed: "free", parked: "asks", denied: "denied" };
  for (const amount of [5, 240, 13, 5000, "5", undefined]) {
    const { outcome } = (await explain(gateway.adminToken, refund(amount))).body;
    const { status, code, reason } = await run.attempt("refund_order", { amount }).ask();
    expect([outcome.is, outcome.code, outcome.reason]).toEqual([IS[status], code, reason]);
  }
});

test("the administrator sees every rule, and a principal without roles gets the stored ones", async () => {
  const { body } = await explain(gateway.adminToken, refund(240, { id: "sam" }));
  expect(body.roles).toContainEqual({ role: "support", held: "given" });
  expect(body.restrictions.map(({ source, result }) => `${source} ${result}`)).toEqual([
    "bundle no_match",
    "tenant no_match",
    "gate matches",
  ]);
});

test("a user sees the tenant's rules and the outcome, and no rule of the bundle", async () => {
  const token = await user("reader", "evaluator");
  const { body } = await explain(token, refund(240));
  expect(body).toMatchObject({
    outcome: { is: "asks", askedBy: ["authorize:assistant/refund_order"] },
    restrictions: [{ id: "tenant:ours", saw: [{ name: "input.amount", value: 240 }] }],
    withheld: true,
  });
  expect(JSON.stringify(body)).not.toMatch(/ceiling|4321|10\.0|Too much/);
});

test("a user learns of a tool's schema only if the tool is shown to them", async () => {
  const told = async (...roles) =>
    JSON.stringify((await explain(await user("reader", "evaluator", ...roles), refund("5"))).body);
  expect(await told()).toContain("invalid_input");
  expect(await told()).not.toContain("number");
  expect(await told("support")).toContain("number");
});

test("a user needs read and evaluate on their own tenant's policy, and read on a stored member", async () => {
  const both = await user("reader", "evaluator");
  const replies = await Promise.all([
    explain(undefined, refund(5)),
    explain(await user("reader"), refund(5)),
    explain(await user("evaluator"), refund(5)),
    explain(both, refund(5), "other"),
    explain(both, refund(5, { id: "sam" })),
    explain(await user("reader", "evaluator", "staffer"), refund(5, { id: "sam" })),
  ]);
  expect(replies.map(({ status }) => status)).toEqual([401, 403, 403, 403, 403, 200]);
});

test.for([
  [{ call: {} }, "must be either a tool"],
  [{ call: { tool: "refund_ordr" } }, 'did you mean "refund_order"?'],
  [refund(5, { tenantId: "other" }), "not the tenant in the path"],
])("%j is refused with its cause", async ([testCase, message]) => {
  const { status, body } = await explain(gateway.adminToken, testCase);
  expect([status, body.error.message]).toEqual([400, expect.stringContaining(message)]);
});
