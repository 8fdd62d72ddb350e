import { expect, test } from "vitest";
import { rolesOf } from "../../../src/core/policy/compile.ts";
import { decide } from "../../../src/core/policy/decide.ts";
import { toolResource, visibleTools } from "../../../src/core/policy/tools.ts";
import { agentOf, DEMO, policyFrom, userWith } from "./fixtures.ts";

const demo = policyFrom(DEMO);
const manager = userWith("manager");
const resource = toolResource(manager, "assistant", "refund_order");
const refund = (amount, context = manager, rest = {}) =>
  decide(demo, context, { action: "execute", resource, now: 0, input: { amount }, ...rest });

test("a refund of 5 is free, 240 and -1 ask, and 9,000 is restricted", () => {
  expect(refund(5)).toMatchObject({ allow: true, obligations: [], policyVersion: 7 });
  for (const amount of [240, -1]) {
    expect(refund(amount)).toMatchObject({ askedBy: ["authorize:assistant/refund_order"] });
  }
  expect(refund(9000)).toMatchObject({ code: "restricted", ruleId: "refund-ceiling" });
});

test("a condition that cannot be evaluated denies", () => {
  expect(refund("5").reason).toMatch(
    /^the authorization condition for this tool could not be evaluated: ./,
  );
});

test("another tenant, an undeclared tool, agent or action, and forged attributes gain nothing", () => {
  expect(refund(5, { ...manager, tenantId: "other" }).code).toBe("cross_tenant");
  for (const rest of [
    { action: "call" },
    { agent: "x" },
    { resource: { ...resource, id: "constructor" } },
  ]) {
    expect(refund(5, manager, rest).code).toBe("no_permission");
  }
  const forged = {
    ...resource,
    id: "delete_customer",
    attributes: { agent: "assistant", category: "billing" },
  };
  expect(refund(5, userWith("support"), { resource: forged }).code).toBe("no_permission");
});

test("discovery shows each role its own tools", () => {
  const names = (...granted) =>
    visibleTools(demo, userWith(...rolesOf(demo.bundle, granted)), agentOf(demo, "assistant")).map(
      ({ listing }) => listing.name,
    );
  expect(names("nobody")).toEqual(["lookup_order"]);
  expect(names("support")).toEqual(["lookup_order", "list_customers", "send_mail", "refund_order"]);
  expect(rolesOf(demo.bundle, ["nobody", "manager"])).toEqual(["manager", "member"]);
});

test("a null attribute is absent, and a resource without an id meets restrictions that list ids", () => {
  const read = { action: "read", resourceType: "doc" };
  const policy = policyFrom({
    resourceTypes: { doc: { attributes: { owner: "string" } } },
    roles: { r: { permissions: [{ ...read, action: "*", when: "!has(resource.owner)" }] } },
    restrictions: [{ ...read, id: "sealed", ids: ["d2"], deny: "Sealed." }],
  });
  const ask = (id, owner, action = "read") =>
    decide(policy, userWith("r"), {
      action,
      now: 0,
      resource: { type: "doc", tenantId: "acme", id, attributes: { owner } },
    });
  expect(ask("d1", null).allow).toBe(true);
  expect(ask("d2", null, "share").allow).toBe(true);
  expect(ask("d1", "x").code).toBe("no_permission");
  expect(ask(undefined, null).code).toBe("restricted");
});
