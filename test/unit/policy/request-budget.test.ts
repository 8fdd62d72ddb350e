import { expect, test } from "vitest";
import { decide } from "../../../src/core/policy/decide.ts";
import { scopeOf } from "../../../src/core/policy/scope.ts";
import { toolResource, visibleTools } from "../../../src/core/policy/tools.ts";
import { explain } from "../../../src/tooling/explain/explain.ts";
import { costlyRules, manyTools } from "../../support/costly.ts";
import { agentOf, narrowed, policyFrom, tenantPolicyFrom, userWith } from "./fixtures.ts";

const permissions = ["tool", "note"].map((resourceType) => ({ action: "*", resourceType }));
const bundle = {
  agents: { a: { tools: manyTools(100) } },
  resourceTypes: { note: { attributes: { owner: "string" } } },
  roles: { member: { permissions } },
};
const user = userWith("member");
const request = { action: "execute", resource: toolResource(user, "a", "tool_0"), now: 0 };
const under = (rules) => narrowed(policyFrom(bundle), tenantPolicyFrom(rules, bundle));
const LIMIT = "steps for one request";

test("a decision whose conditions together take too many steps is a denial, each time", () => {
  expect(decide(under(costlyRules(3)), user, request).allow).toBe(true);
  const policy = under(costlyRules(30));
  const first = decide(policy, user, request);
  expect(first).toMatchObject({ code: "condition_error", reason: expect.stringContaining(LIMIT) });
  expect(decide(policy, user, request)).toEqual(first);
});

test("discovery has one budget for all its tools, and pays once for a rule that reads no tool", () => {
  const policy = under(costlyRules(1));
  expect(() => visibleTools(policy, user, agentOf(policy))).toThrow(LIMIT);
  const shared = under(costlyRules(1, "principal.id"));
  expect(visibleTools(shared, user, agentOf(shared))).toHaveLength(100);
});

test("a scope and an explanation have one budget too", () => {
  const onNotes = { action: "read", resourceType: "note" };
  const policy = under(costlyRules(100, "principal.id").map((rule) => ({ ...rule, ...onNotes })));
  expect(() => scopeOf(policy, user, { resourceType: "note", now: 0 })).toThrow(LIMIT);
  const principal = { id: "user-1", tenantId: "acme", roles: ["member"] };
  const testCase = { principal, call: { action: "read", resource: { type: "note" } } };
  expect(() => explain(policy, testCase, 0)).toThrow(LIMIT);
});

test("deciding and discovery leave the policy as it was", () => {
  const policy = Object.freeze(policyFrom(bundle));
  expect(decide(policy, user, request).allow).toBe(true);
  expect(visibleTools(policy, user, agentOf(policy))).toHaveLength(100);
  expect(scopeOf(policy, user, { resourceType: "note", now: 0 }).filter.op).toBe("always");
});
