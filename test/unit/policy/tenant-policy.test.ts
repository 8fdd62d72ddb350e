import { describe, expect, test } from "vitest";
import { revalidateTenantPolicy } from "../../../src/core/bundle/revalidate.ts";
import { readTenantPolicy } from "../../../src/core/bundle/tenant-policy.ts";
import { decide } from "../../../src/core/policy/decide.ts";
import { toolResource, visibleTools } from "../../../src/core/policy/tools.ts";
import { reviewTenantPolicy } from "../../../src/tooling/lint/index.ts";
import {
  agentOf,
  bundleFrom,
  narrowed,
  policyFrom,
  problemsIn,
  tenantPolicyFrom,
  userWith,
} from "./fixtures.ts";

const refund = { name: "refund", effect: "external-write" };
const search = { name: "search", effect: "read" };
const source = (changes = {}, attributes: object = { level: "string" }) => ({
  agents: { a: { tools: [refund, search] }, b: { tools: [refund] }, ...changes },
  resourceTypes: { doc: { attributes } },
  roles: {
    r: { permissions: ["tool", "doc"].map((resourceType) => ({ action: "*", resourceType })) },
  },
});
const rule = { id: "x", action: "execute", resourceType: "tool" };
const denies = { ...rule, deny: "No." };
const asks = { ...rule, obligations: [{ kind: "requires-approval" }] };
const secret = {
  ...denies,
  action: "read",
  resourceType: "doc",
  when: 'resource.level == "secret"',
};
const context = userWith("r");

function problemsOf(policy: string | object[], bundle = source()) {
  const text = typeof policy === "string" ? policy : JSON.stringify({ restrictions: policy });
  const read = readTenantPolicy(text, bundleFrom(bundle));
  return read.ok ? [] : read.problems.map(({ code, path }) => `${code} ${path}`.trim());
}

test("a tenant policy reads the same with a byte order mark and CRLF, and its problems are located", () => {
  const text =
    "restrictions:\n  - id: x\n    action: execute\n    resourceType: tool\n    deny: No.\n";
  const read = (saved) => readTenantPolicy(saved, bundleFrom(source()));
  expect(read(`\uFEFF${text.replaceAll("\n", "\r\n")}`)).toEqual({
    ok: true,
    policy: { restrictions: [denies], reads: [] },
    outline: expect.any(Object),
    locate: expect.any(Function),
  });
  expect(read(`${text}    ids: [refnud]\n`).problems).toMatchObject([
    { line: 6, column: 11, message: 'no tool "refnud"; did you mean "refund"?' },
  ]);
});

test.each([
  ["a grant", "restrictions: []\nroles: {}", "unknown_key roles"],
  ["an empty file", "", "invalid_value"],
  ["a rule with no effect", [rule], "deny_or_obligations restrictions[0]"],
  [
    "a rule on policy",
    [{ ...denies, action: "*", resourceType: "policy" }],
    "reserved_type restrictions[0].resourceType",
  ],
  [
    "a rule on member",
    [{ ...denies, action: "*", resourceType: "member" }],
    "reserved_type restrictions[0].resourceType",
  ],
  [
    "a rule on every type",
    [{ ...denies, resourceType: "*" }],
    "unknown_resource_type restrictions[0].resourceType",
  ],
  ["a repeated id", [denies, denies], "duplicate_restriction restrictions[1].id"],
  ["a broken condition", [{ ...denies, when: "body.x" }], "invalid_condition restrictions[0].when"],
  [
    "a condition that no query can apply",
    [{ ...secret, when: 'resource.level.matches("a+")' }],
    "unfilterable_condition restrictions[0].when",
  ],
  [
    "too many rules",
    Array.from({ length: 101 }, (_, n) => ({ ...denies, id: `r${n}` })),
    "invalid_value restrictions",
  ],
  ["too much text", `restrictions: []\n#${"x".repeat(65_536)}`, "too_large"],
  [
    "aliases that expand too far",
    `a: &a ${"x".repeat(30_000)}\nrestrictions: [*a, *a]`,
    "too_large",
  ],
  [
    "patterns that are too costly together",
    Array.from({ length: 60 }, (_, n) => ({
      ...denies,
      id: `r${n}`,
      when: 'input.s.matches("a{999}")',
    })),
    "too_large restrictions",
  ],
])("a tenant policy is refused for %s", (_, policy, problem) => {
  expect(problemsOf(policy)).toEqual([problem]);
});

test("no rule of a bundle can pose as a tenant's", () => {
  const problems = problemsIn({ ...source(), restrictions: [{ ...denies, id: "tenant:x" }] });
  expect(problems).toMatchObject([{ path: "restrictions[0].id" }]);
});

describe("a rule that the bundle gives no way to keep", () => {
  const revalidated = (restrictions, later) =>
    narrowed(
      policyFrom(later),
      revalidateTenantPolicy(tenantPolicyFrom(restrictions, source()), bundleFrom(later)),
    );
  const call = (policy, agent, tool) =>
    decide(policy, context, {
      action: "execute",
      resource: toolResource(context, agent, tool),
      now: 0,
    });
  const stale = {
    code: "restricted",
    ruleId: "tenant:x",
    reason: expect.stringContaining("no longer fits"),
  };

  test.each([
    [
      "no answer path",
      { a: { tools: [refund, search], memoryThreadId: "body.t" } },
      "half_wired_gate",
    ],
    ["no question frame", { a: { tools: [refund, search], emit: ["done"] } }, "half_wired_gate"],
    ["a parent that cannot ask", { c: { delegates: ["a"], emit: ["done"] } }, "half_wired_gate"],
    ["no guard", { a: { tools: [{ ...refund, runsAt: "provider" }, search] } }, "unguarded_tool"],
  ])(
    "for %s is refused, and if already stored denies just that tool of that agent",
    (_, agents, code) => {
      const rules = [{ ...asks, ids: ["refund"] }];
      expect(problemsOf(rules, source(agents))).toEqual([`${code} restrictions[0]`]);
      const policy = revalidated(rules, source(agents));
      expect(call(policy, "a", "refund")).toMatchObject(stale);
      expect(visibleTools(policy, context, agentOf(policy)).map((it) => it.listing.name)).toEqual([
        "search",
      ]);
      expect(call(policy, "b", "refund")).toMatchObject({ allow: true, askedBy: ["tenant:x"] });
    },
  );

  test("since a tool is gone still holds for the others that it lists", () => {
    const policy = revalidated(
      [{ ...asks, ids: ["refund", "search"] }],
      source({ a: { tools: [refund] } }),
    );
    expect(call(policy, "a", "refund")).toMatchObject({ allow: true, askedBy: ["tenant:x"] });
  });

  const read = (policy) => {
    const resource = { type: "doc", tenantId: "acme", attributes: { level: 3 } };
    return decide(policy, context, { action: "read", resource, now: 0 });
  };

  test.each([
    ["has another type", 'resource.level == "secret"', { level: "number" }, "retyped_attribute"],
    [
      "has another type",
      'resource["level"] in ["secret"]',
      { level: "number" },
      "retyped_attribute",
    ],
    ["is gone", 'resource.level == "secret"', {}, "unfilterable_condition"],
  ])("since an attribute %s (%s) denies, and is reported", (_, when, attributes, code) => {
    const restrictions = [{ ...secret, when }];
    const later = source({}, attributes);
    expect(read(revalidated(restrictions, later))).toMatchObject(stale);
    const stored = tenantPolicyFrom(restrictions, source());
    expect(
      reviewTenantPolicy(JSON.stringify({ restrictions }), stored, bundleFrom(later)).problems,
    ).toMatchObject([{ code, path: "restrictions[0].when" }]);
  });

  test("is not one whose attribute is new or unread", () => {
    const rules = [{ ...secret, when: 'principal.id == "level"' }];
    expect(read(revalidated(rules, source({}, { level: "number", more: "list" }))).allow).toBe(
      true,
    );
  });
});
