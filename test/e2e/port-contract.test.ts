// One suite for every implementation of the port.
import { randomUUID } from "node:crypto";
import { type AuditEvent, connect, createPolicy } from "countersign";
import { matches } from "countersign/scope";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { documentOf, LIBRARY, toolOf } from "../support/library.ts";
import { attachRun } from "../support/run.ts";

interface Setup {
  roles?: string[];
  membership?: string[];
  agent?: string;
  tenantPolicy?: object;
}

let gateway: Gateway;
beforeAll(async () => {
  gateway = await startGateway({ bundle: LIBRARY });
});
afterAll(() => gateway?.stop());

async function inProcess(tenant: string, { roles = [], membership, agent, tenantPolicy }: Setup) {
  const events: AuditEvent[] = [];
  const policy = createPolicy(LIBRARY, {
    audit: (event) => events.push(event),
    agent,
    tenantPolicies: tenantPolicy && { [tenant]: tenantPolicy },
    memberships: membership && { [tenant]: { "user-1": { roles: membership } } },
  });
  const context = { principalId: "user-1", tenantId: tenant, roleIds: roles };
  return { policy, context, events: async () => events };
}

async function overHttp(tenant: string, setup: Setup, inRun = false) {
  const { roles, membership, agent, tenantPolicy } = setup;
  if (membership) await gateway.setMember(tenant, "user-1", membership);
  if (tenantPolicy) {
    const init = { token: gateway.adminToken, body: tenantPolicy };
    const reply = await gateway.request("PUT", `/v1/admin/tenants/${tenant}/policy`, init);
    expect(reply.status).toBe(200);
  }
  const jwt = await gateway.token({ tenant, roles });
  const token = inRun
    ? (await attachRun(gateway, { token: jwt, threadId: "t", agent })).token
    : jwt;
  const policy = connect({ url: gateway.url, agent, token });
  const events = async () =>
    (await gateway.audit(tenant)).filter(({ kind }) => kind !== "policy_changed");
  return { policy, context: await policy.context(), events };
}

describe.for([
  { name: "createPolicy", start: inProcess },
  { name: "connect, with a user's JWT", start: overHttp },
  { name: "connect, with a run token", start: (t: string, s: Setup) => overHttp(t, s, true) },
])("$name", ({ start }) => {
  async function setUp(setup: Setup = {}) {
    const tenant = randomUUID();
    const { policy, context, events } = await start(tenant, setup);
    return {
      tenant,
      policy,
      context,
      events,
      onDocument: (action: string, attributes = {}) =>
        policy.can(context, action, documentOf(tenant, attributes)),
      onTool: (name: string, input?: object) =>
        policy.can(context, "execute", toolOf(tenant, name), { input: input as never }),
      names: async (...names: string[]) => {
        const tools = names.map((name) => ({ name }));
        return (await policy.filterTools(context, tools)).map(({ name }) => name);
      },
    };
  }

  test("a decision names its rule and version, and the default roles apply", async () => {
    const { onDocument } = await setUp();
    expect(await onDocument("read")).toEqual({
      allow: true,
      ruleId: "role:member",
      obligations: [],
      policyVersion: expect.any(Number),
    });
    expect(await onDocument("read", { owner: "user-2" })).toMatchObject({ code: "no_permission" });
    expect(await onDocument("read", { sensitivity: 3 })).toMatchObject({
      allow: false,
      code: "restricted",
      ruleId: "secret",
      reason: "It is secret.",
    });
    const unknown = await onDocument("read", { sensitivity: null });
    expect(unknown).toMatchObject({ allow: false, code: "condition_error" });
  });

  test("a membership grants its roles and those that they inherit", async () => {
    const { onDocument } = await setUp({ membership: ["lead"] });
    expect(await onDocument("update")).toMatchObject({ allow: true, ruleId: "role:support" });
  });

  test("another tenant's resource is denied, and the attempt logged in the caller's", async () => {
    const { policy, context, events, tenant } = await setUp({ roles: ["support"] });
    for (const [action, resource] of [
      ["read", documentOf("other")],
      ["execute", toolOf("other", "refund")],
    ] as const) {
      const decision = await policy.can(context, action, resource, { input: "unfit" });
      expect(decision).toMatchObject({ allow: false, code: "cross_tenant" });
    }
    const event = { kind: "denied", code: "cross_tenant", tenantId: tenant };
    await expect.poll(events).toMatchObject([event, event]);
  });

  test("a tool's gate reads its input, and cannot be judged without one", async () => {
    const { onTool } = await setUp({ roles: ["support"] });
    expect(await onTool("refund", { amount: 5 })).toMatchObject({ allow: true, obligations: [] });
    expect((await onTool("refund", { amount: 50 })).obligations).toEqual([
      { kind: "requires-approval" },
    ]);
    expect(await onTool("refund")).toMatchObject({ allow: false, code: "condition_error" });
  });

  test("an input that breaks the schema is denied, and a hidden tool's schema stays hidden", async () => {
    const { onTool } = await setUp({ roles: ["support"] });
    expect(await onTool("refund", { amount: "5" })).toMatchObject({ code: "invalid_input" });
    expect(await onTool("erase", [])).toMatchObject({ allow: false, code: "no_permission" });
  });

  test("a request that cannot be decided exactly is refused", async () => {
    const { onTool, onDocument, policy, context, tenant } = await setUp({ roles: ["support"] });
    const invalid = { code: "invalid_input" };
    for (const wrong of [{ sensitivity: "3" }, { sensitivity: NaN }, { tags: [1] }, { owner: 1 }]) {
      await expect(onDocument("read", wrong)).rejects.toMatchObject(invalid);
    }
    for (const amount of [NaN, 2 ** 53, 1n]) {
      await expect(onTool("refund", { amount })).rejects.toMatchObject(invalid);
    }
    const nameless = policy.can(context, "execute", { type: "tool", tenantId: tenant });
    await expect(nameless).rejects.toMatchObject(invalid);
    const large = onTool("refund", { note: "x".repeat(300_000) });
    await expect(large).rejects.toMatchObject({ code: "too_large" });
  });

  test("filterTools keeps the host's own objects, in order, less the hidden and undeclared", async () => {
    const { policy, context } = await setUp({ roles: ["support"] });
    const tools = [
      { name: "refund", run: () => 1 },
      { name: "erase", effect: "read" as const },
      { name: "constructor" },
      { name: "lookup", agent: "nobody" },
      { name: "lookup" },
    ];
    const kept = await policy.filterTools(context, tools);
    expect(kept.map((tool) => tools.indexOf(tool))).toEqual([0, 4]);
  });

  test("scope shows just the rows that can allows", async () => {
    const { policy, context, tenant, onDocument } = await setUp();
    const scope = await policy.scope(context, "document");
    expect(scope).toMatchObject({ tenantId: tenant, redactions: [{ fields: ["body"] }] });
    for (const owner of ["user-1", "user-2", null]) {
      for (const sensitivity of [0, 2, 3, null]) {
        const row = { tenantId: tenant, id: "doc-1", owner, sensitivity };
        expect(matches(scope, row)).toBe((await onDocument("read", { owner, sensitivity })).allow);
      }
    }
  });

  test("the acting agent's restrictions narrow can and scope", async () => {
    const { policy, context, tenant, onDocument, names } = await setUp({ agent: "kiosk" });
    expect(await onDocument("read")).toMatchObject({ code: "restricted", ruleId: "public" });
    const scope = await policy.scope(context, "document");
    const row = { tenantId: tenant, id: "doc-1", owner: "user-1" };
    expect([0, 1].map((sensitivity) => matches(scope, { ...row, sensitivity }))).toEqual([
      true,
      false,
    ]);
    expect(await names("lookup", "browse")).toEqual(["browse"]);
  });

  test("a tenant policy hides a tool and denies it", async () => {
    const rule = {
      id: "off",
      action: "execute",
      resourceType: "tool",
      ids: ["refund"],
      deny: "No.",
    };
    const tenantPolicy = { restrictions: [rule] };
    const { onTool, names } = await setUp({ roles: ["support"], tenantPolicy });
    expect(await names("lookup", "refund")).toEqual(["lookup"]);
    expect(await onTool("refund", { amount: 1 })).toMatchObject({ ruleId: "tenant:off" });
  });

  test("denials, granted writes and obligations are audited, and plain reads are not", async () => {
    const { policy, context, onTool, onDocument, events } = await setUp({ roles: ["support"] });
    await onTool("lookup", {});
    await onDocument("read");
    await onTool("erase", {});
    await onTool("refund", { amount: 5, card: "4242" });
    await onTool("refund", { amount: 50 });
    await onDocument("update", { sensitivity: 2 });
    await policy.scope(context, "document");
    await policy.scope(context, "document", "delete");
    await expect
      .poll(async () => (await events()).map((it) => `${it.kind} ${it.code} ${it.resource.id}`))
      .toEqual([
        "denied no_permission erase",
        "allowed_write external-write refund",
        "obligation requires-approval refund",
        "obligation redact doc-1",
        "allowed_write write doc-1",
        "obligation redact undefined",
        "denied empty_scope undefined",
      ]);
    const write = (await events())[1];
    expect(write).toMatchObject({ principalId: "user-1", agent: "assistant", action: "execute" });
    expect(write?.input).toEqual({ amount: 5 });
  });
});
