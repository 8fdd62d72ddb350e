import { readFileSync } from "node:fs";
import { type AuditEvent, createPolicy } from "countersign";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { documentOf, LIBRARY, toolOf } from "../support/library.ts";

const context = { principalId: "user-1", tenantId: "acme", roleIds: ["support"] };
const audit = () => {};

test("an invalid bundle throws with every problem", () => {
  const bundle = { version: 1, defaultRoles: ["ghost"], defaultAgent: "nobody" };
  expect(() => createPolicy(bundle, { audit })).toThrow(/ghost.*nobody/);
});

test("a wiring mistake throws at once, and names what to fix", () => {
  expect(() => createPolicy(LIBRARY, {} as never)).toThrow('the option "audit"');
  expect(() => createPolicy(LIBRARY, { audit, agent: "nobody" })).toThrow('no agent "nobody"');
  const tenantPolicies = { acme: { roles: {} } };
  expect(() => createPolicy(LIBRARY, { audit, tenantPolicies })).toThrow('the tenant "acme"');
});

test("an object is read as its text would be, with the given clock and version", async () => {
  const events: AuditEvent[] = [];
  const options = { audit: (event: AuditEvent) => events.push(event), now: () => 0 };
  const policy = createPolicy(parse(LIBRARY), { ...options, policyVersion: 7 });
  const decision = await policy.can(context, "update", documentOf("acme"));
  expect(decision).toMatchObject({ allow: true, policyVersion: 7 });
  expect(events).toMatchObject([{ at: "1970-01-01T00:00:00.000Z", policyVersion: 7 }]);
});

test.for([
  () => Promise.reject(new Error("disk full")),
  () => {
    throw new Error("disk full");
  },
])("a decision that the sink cannot record allows nothing (%$)", async (audit) => {
  const policy = createPolicy(LIBRARY, { audit });
  const refund = await policy.can(context, "execute", toolOf("acme", "refund"), {
    input: { amount: 1 },
  });
  expect(refund).toMatchObject({ allow: false, code: "unavailable" });
  await expect(policy.scope(context, "document")).rejects.toMatchObject({ code: "unavailable" });
});

test("one tenant's policy and members do not reach another, whatever it is called", async () => {
  const rule = { id: "off", action: "read", resourceType: "document", deny: "No." };
  const policy = createPolicy(LIBRARY, {
    audit,
    tenantPolicies: { acme: { restrictions: [rule] } },
    memberships: { acme: { "user-1": { roles: ["support"] } } },
  });
  const outsider = { principalId: "user-1", tenantId: "constructor", roleIds: [] };
  expect((await policy.can(outsider, "read", documentOf("constructor"))).allow).toBe(true);
  expect((await policy.can(outsider, "update", documentOf("constructor"))).allow).toBe(false);
});

test("a context that names nobody does not get the default roles", async () => {
  const policy = createPolicy(LIBRARY, { audit });
  const asked = policy.filterTools({ roleIds: [] } as never, [{ name: "lookup" }]);
  await expect(asked).rejects.toMatchObject({ code: "invalid_input" });
});

test("a caller who changes a scope changes no later one", async () => {
  const read = { action: "read", resourceType: "note" };
  const when = 'resource.team in ["a", "b"] && resource.level < 3.0';
  const obligations = [{ kind: "redact", fields: ["team"] }];
  const policy = createPolicy(
    {
      version: 1,
      resourceTypes: { note: { attributes: { team: "string", level: "number" } } },
      defaultRoles: ["reader"],
      roles: { reader: { permissions: [{ ...read, when }] } },
      restrictions: [{ id: "teams", ...read, when, obligations }],
    },
    { audit },
  );
  function empty(value) {
    if (typeof value !== "object") return;
    for (const [key, item] of Object.entries(value)) {
      empty(item);
      delete value[key];
    }
  }
  const first = await policy.scope(context, "note");
  const expected = structuredClone(first);
  expect(expected.redactions).toHaveLength(1);
  empty(first);
  expect(await policy.scope(context, "note")).toEqual(expected);
});

test("the worked example in the docs gives what it says", async () => {
  const page = readFileSync("docs/reference/authorization.md", "utf8");
  const [bundle, acme] = [...page.matchAll(/```yaml\n(.*?)```/gs)].map(([, text]) => text);
  const policy = createPolicy(bundle, { audit, tenantPolicies: { acme } });
  const allowed = { allow: true, ruleId: "role:support", policyVersion: 1 };
  const document = documentOf("acme", { owner: "user-2", collection: "hr" });
  expect(await policy.can(context, "read", document)).toEqual({
    ...allowed,
    obligations: [{ kind: "redact", fields: ["salary"] }],
  });
  const refund = toolOf("acme", "refund_order");
  expect(await policy.can(context, "execute", refund, { input: { amount: 80 } })).toEqual({
    ...allowed,
    obligations: [{ kind: "requires-approval" }],
  });
  const tools = [{ name: "refund_order" }, { name: "delete_customer" }];
  expect(await policy.filterTools(context, tools)).toEqual([{ name: "refund_order" }]);
  expect((await policy.scope(context, "document")).filter).toEqual({
    op: "and",
    filters: [
      { op: "lt", field: "sensitivity", value: 3 },
      { op: "present", field: "collection" },
    ],
  });
});
