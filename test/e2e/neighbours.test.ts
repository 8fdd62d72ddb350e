import { afterAll, beforeAll, expect, test } from "vitest";
import { costlyRules, manyTools } from "../support/costly.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat, SHOP_TOOLS, shopBundle } from "../support/shop.ts";

const permissions = ["conversation", "tool", "policy"].map((resourceType) => ({
  action: "*",
  resourceType,
}));
const cashier = {
  name: "pay",
  effect: "external-write",
  authorize: "!(input.amount >= 0.0 && totals.paid + input.amount <= 50.0)",
};
const bundle = shopBundle(
  { assistant: { tools: [...SHOP_TOOLS, cashier, ...manyTools(100)] } },
  {
    roles: { member: {}, support: { permissions } },
    totals: { paid: { tools: ["pay"], sum: "input.amount", per: "tenant", window: "24h" } },
  },
);

let gateway: Gateway;
beforeAll(async () => {
  gateway = await startGateway({ bundle });
});
afterAll(() => gateway?.stop());

const admin = (method, tenant, body?, path = "") =>
  gateway.request(method, `/v1/admin/tenants/${tenant}/policy${path}`, {
    token: gateway.adminToken,
    body,
  });
async function post(path, tenant, body, sub = "user-1") {
  const token = await gateway.token({ sub, tenant, roles: ["support"] });
  return gateway.request("POST", path, { token, body });
}
const can = (tenantId, sub?) => {
  const resource = { type: "tool", tenantId, id: "tool_0", attributes: { agent: "assistant" } };
  return post("/v1/can", tenantId, { action: "execute", resource }, sub);
};

test("amounts in cents add up to a limit exactly, and one cent more is held", async () => {
  const run = await (await newChat(gateway)).attach();
  const statuses = [];
  for (const amount of [9.75, 5.71, 10.35, 10.06, 14.13, 0.01]) {
    statuses.push((await run.attempt("pay", { amount }).ask()).status);
  }
  expect(statuses).toEqual([...Array(5).fill("allowed"), "parked"]);
});

test("a tenant's misspelt role and field are published with warnings, which can be read again", async () => {
  const rule = { action: "execute", resourceType: "tool", ids: ["refund_order"], deny: "No." };
  const restrictions = [
    { ...rule, id: "role", when: '"suport" in principal.roles' },
    { ...rule, id: "field", when: "input.amout > 100.0" },
  ];
  const warnings = ["support", "amount"].map((meant) => ({
    severity: "warning",
    message: expect.stringContaining(`did you mean "${meant}"`),
  }));
  expect(await admin("PUT", "typos", { restrictions })).toMatchObject({
    status: 200,
    body: { warnings },
  });
  expect((await admin("GET", "typos", undefined, "/problems")).body).toMatchObject({
    problems: [],
    warnings,
  });
});

test("costly rules are refused for their own tenant, in a decision and in discovery", async () => {
  const published = await admin("PUT", "costly", { restrictions: costlyRules(100) });
  expect(published.status).toBe(200);
  const limit = expect.stringContaining("steps for one request");
  expect((await can("costly")).body).toMatchObject({ allow: false, reason: limit });
  const listed = await post("/v1/filter-tools", "costly", { agent: "assistant" });
  expect(listed.body).toMatchObject({ error: { message: limit } });
  expect(published.body.warnings).toContainEqual(expect.objectContaining({ code: "too_costly" }));
  expect((await can("plain")).body.allow).toBe(true);
});

test("the evaluations of a batch share one budget", async () => {
  await admin("PUT", "batch", { restrictions: costlyRules(1) });
  await gateway.setMember("batch", "user-2", ["support"]);
  const granted = await post("/access/v1/evaluations", "batch", {
    subject: { type: "user", id: "user-2" },
    action: { name: "execute" },
    resource: { type: "tool", id: "tool_0", properties: { agent: "assistant" } },
    evaluations: Array(100).fill({}),
  });
  expect(granted.body.evaluations[0]).toEqual({ decision: true });
  expect(granted.body.evaluations.at(-1)).toMatchObject({
    decision: false,
    context: { reason: expect.stringContaining("steps for one request") },
  });
});
