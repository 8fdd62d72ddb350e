import { randomUUID } from "node:crypto";
import { attach } from "countersign/guard";
import { afterAll, beforeAll, expect, test } from "vitest";
import { colleague, officeBundle } from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startMcpServer } from "../support/mcp.ts";
import { attachRun, runWith } from "../support/run.ts";
import { SHOP_TOOLS } from "../support/shop.ts";

let gateway: Gateway;
let upstream;
beforeAll(async () => {
  upstream = await startMcpServer(["lookup_order"], () => ({ content: [] }));
  const patient = { deferAfter: "0s", authorizeTimeout: "72h" };
  const mcp = [{ name: "shop", url: upstream.url }];
  const agents = {
    assistant: patient,
    live: { attach: undefined, ifClosed: "deny" },
    router: { type: "mcp-router", attach: undefined, tools: [SHOP_TOOLS[0]], mcp },
  };
  const bundle = officeBundle(agents, {});
  bundle.roles.admin = {
    permissions: [
      { action: "*", resourceType: "policy" },
      { action: "*", resourceType: "member" },
    ],
  };
  gateway = await startGateway({ bundle });
});
afterAll(() => Promise.all([gateway.stop(), upstream.stop()]));

async function newProgram(agent = "assistant", more = {}, tenant = `tenant_é ${randomUUID()}`) {
  const path = `/v1/admin/tenants/${encodeURIComponent(tenant)}/keys`;
  const administer = (method, rest = "", body?) =>
    gateway.request(method, path + rest, { token: gateway.adminToken, body });
  await gateway.setMember(tenant, "owner", ["support"]);
  const created = await administer("POST", "", { principalId: "owner", agent, ...more });
  const { id, key } = created.body;
  const open = (body = {}) =>
    gateway.request("POST", "/v1/runs", {
      token: key,
      body: { agent, threadId: "night", ...body },
    });
  async function attach() {
    const run = runWith(gateway, (await open()).body.runToken, agent);
    return { ...run, catalog: await run.discover() };
  }
  const owner = await colleague(gateway, tenant, "owner", []);
  return { ...{ tenant, path, created, id, key, owner }, administer, open, attach };
}

const refund = (run) => run.attempt("refund_order", { amount: 240 }, { canDefer: true });

test("a job needs no JWT and no backend key: its owner approves in the inbox, and it resumes the call", async () => {
  const { key, owner, open, attach } = await newProgram();
  const run = await attach();
  expect(run.catalog.context).toMatchObject({
    principalId: "owner",
    roleIds: ["member", "support"],
  });
  const { authorizationId, resumeId } = await refund(run).ask();
  const own = await gateway.request("POST", `/v1/approvals/${authorizationId}`, {
    token: key,
    body: { allow: true },
  });
  expect(own.status).toBe(401);
  expect((await owner.answer(authorizationId)).status).toBe(204);
  const resumed = runWith(gateway, (await open({ resumeId })).body.runToken);
  expect((await refund(resumed).ask()).status).toBe("allowed");
});

test("its call waits for the inbox, though the agent denies when nobody is connected", async () => {
  const { owner, attach } = await newProgram("live");
  const call = refund(await attach());
  await owner.answer((await call.ask()).authorizationId);
  expect((await call.ask()).status).toBe("allowed");
});

test("the guard takes a key in place of either secret, and never beside a user's token", async () => {
  const { key, tenant } = await newProgram();
  const options = { agent: "assistant", threadId: "night", url: gateway.url };
  for (const secrets of [{ key }, { token: key }]) {
    await using run = await attach({ ...options, ...secrets });
    expect(await run.discover(["refund_order", "delete_customer"])).toEqual(["refund_order"]);
  }
  const token = await gateway.token({ tenant, sub: "somebody" });
  await expect(attach({ ...options, key, token })).rejects.toThrow("pass no token");
});

test("its conversations are apart from its principal's, and from another key's", async () => {
  const { tenant, attach } = await newProgram();
  const other = await newProgram("assistant", {}, tenant);
  const token = await gateway.token({ tenant, sub: "owner" });
  const runs = [
    await attach(),
    await other.attach(),
    await attachRun(gateway, { token, threadId: "night" }),
  ];
  expect(new Set(runs.map(({ catalog }) => catalog.context.conversationId)).size).toBe(3);
  for (const run of [runs[0], runs[2]]) {
    const { resumeId } = await refund(run).ask();
    expect((await other.open({ resumeId })).status).toBe(404);
  }
});

test("every other route answers 401, and another agent takes no run", async () => {
  const { key, path, open } = await newProgram();
  const routes = [
    ...[
      "GET /v1/me",
      "GET /v1/approvals",
      "GET /v1/context",
      "GET /v1/me/identities",
      "GET /v1/admin/pauses",
    ],
    ...["POST /v1/can", "POST /v1/run/calls", "POST /v1/agents/router/mcp", `POST ${path}`],
    ...["POST /v1/agents/assistant/chat", "GET /v1/agents/assistant/transcript?threadId=night"],
  ];
  for (const route of routes) {
    const [method, address] = route.split(" ");
    expect((await gateway.request(method, address, { token: key })).status, route).toBe(401);
  }
  expect((await open({ agent: "live" })).status).toBe(403);
});

test("a router takes its own key, until that is revoked", async () => {
  const { id, key, administer } = await newProgram("router");
  const list = () =>
    gateway.request("POST", "/v1/agents/router/mcp", {
      token: key,
      headers: { Accept: "application/json, text/event-stream" },
      body: { jsonrpc: "2.0", id: 1, method: "tools/list" },
    });
  expect(JSON.stringify((await list()).body)).toContain("lookup_order");
  await administer("DELETE", `/${id}`);
  expect((await list()).status).toBe(401);
});

test("revoking ends its runs and denies its deferred calls, approved or not", async () => {
  const { tenant, id, owner, administer, open, attach } = await newProgram();
  const run = await attach();
  await owner.answer((await refund(run).ask()).authorizationId);
  await run.attempt("refund_order", { amount: 241 }, { canDefer: true }).ask();

  expect((await administer("DELETE", `/${id}`)).status).toBe(200);
  expect((await open()).status).toBe(401);
  const revoked = { code: "no_permission", reason: expect.stringContaining("revoked") };
  await expect
    .poll(() => gateway.audit(tenant, { kind: "denied" }))
    .toMatchObject([revoked, revoked]);
  expect((await owner.inbox()).approvals).toEqual([]);
  expect((await run.post("tools", { agent: "assistant" })).status).toBe(401);
  expect((await administer("DELETE", `/${id}`)).status).toBe(404);
});

test("a key is shown once and stored as a hash, and only ADMIN_TOKEN manages keys", async () => {
  const { tenant, path, created, id, key, administer } = await newProgram();
  expect([created.status, created.headers.get("Cache-Control")]).toEqual([201, "no-store"]);
  expect((await administer("GET")).body.keys).toEqual([
    { id, principalId: "owner", agent: "assistant", createdAt: expect.any(String) },
  ]);
  const stored = await gateway.db
    .prepare("SELECT content FROM pieces UNION ALL SELECT event FROM audit_events")
    .all();
  expect(JSON.stringify(stored.results)).not.toContain(key.slice(-64));
  const token = await gateway.token({ tenant, sub: "a", roles: ["admin"] });
  expect((await gateway.request("GET", path, { token })).status).toBe(403);
});

test("a key that has expired, is cut short or has another's tenant is refused with the cause", async () => {
  const expiresAt = new Date(Date.now() + 1500).toISOString();
  const [{ key, open }, other] = [await newProgram("assistant", { expiresAt }), await newProgram()];
  await expect.poll(async () => (await open()).body.error?.message).toContain("expired");
  const causeFor = async (token) =>
    (await gateway.request("POST", "/v1/runs", { token })).body.error.message;
  expect(await causeFor(other.key.slice(0, -1))).toContain("malformed");
  expect(await causeFor(key.slice(0, -64) + other.key.slice(-64))).toContain("not this gateway's");
  for (const bad of [
    { agent: "nobody" },
    { expiresAt: "2020-01-01T00:00:00Z" },
    { expiresAt: "soon" },
  ]) {
    expect((await newProgram("assistant", bad)).created.status).toBe(400);
  }
});
