import * as fc from "fast-check";
import { expect, test } from "vitest";
import { revalidateTenantPolicy } from "../../../src/core/bundle/revalidate.ts";
import { decide } from "../../../src/core/policy/decide.ts";
import { toolResource, visibleTools } from "../../../src/core/policy/tools.ts";
import {
  agentOf,
  bundleFrom,
  narrowed,
  policyFrom,
  tenantPolicyFrom,
  userWith,
} from "./fixtures.ts";

const TOOLS = ["t0", "t1", "t2"];
const ROLES = ["r0", "r1", "r2"];
const FAILS = "fails";

/** Each condition beside what it means, so that the model shares no code with the product. */
const MEANINGS = {
  true: () => true,
  false: () => false,
  "input.n > 1.0": ({ n }) => (n === undefined ? FAILS : n > 1),
  '"r2" in principal.roles': ({ roles }) => roles.includes("r2"),
  'resource.category == "c"': ({ tool }) => tool === "t0" || FAILS,
  'tool.name == "t1"': ({ tool }) => tool === "t1",
  'tool.id == "call-2"': ({ n }) => n === 2,
  'now > timestamp("1970-01-01T00:00:01Z")': ({ n }) => n === 2,
};

const optional = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 3 });
const when = optional(fc.constantFrom(...Object.keys(MEANINGS)));
const target = {
  action: fc.constantFrom("execute", "*", ["execute"]),
  resourceType: fc.constant("tool"),
  ids: optional(fc.subarray(TOOLS, { minLength: 1 })),
  when,
};
const effect = fc.constantFrom(
  { deny: "One." },
  { deny: "Two." },
  { obligations: [{ kind: "requires-approval" }] },
  { obligations: [{ kind: "redact", fields: ["a"] }] },
  { obligations: [{ kind: "redact", fields: ["b"] }, { kind: "requires-approval" }] },
);
const restrictions = (prefix) =>
  fc
    .array(fc.tuple(fc.record(target), effect), { maxLength: 3 })
    .map((rules) => rules.map(([rule, does], index) => ({ id: prefix + index, ...rule, ...does })));
const worlds = fc.record({
  grants: fc.array(fc.array(fc.record(target), { maxLength: 3 }), { minLength: 3, maxLength: 3 }),
  shared: restrictions("s"),
  own: restrictions("o"),
  // The same ids as the administrator's, which must never be confused with them.
  tenant: restrictions("s"),
  gate: when,
  held: fc.subarray(ROLES),
});

function sourceOf({ grants, shared, own, gate }, order = (list) => list) {
  const tools = TOOLS.map((name) => ({
    name,
    effect: "read",
    authorize: gate,
    category: name === "t0" ? "c" : undefined,
  }));
  const roles = ROLES.map((role, n) => [
    role,
    { inherits: n === 0 ? ["r2"] : [], permissions: order(grants[n]) },
  ]);
  return {
    agents: { a: { tools, authorizationPolicyId: "p" }, b: { tools } },
    roles: Object.fromEntries(order(roles)),
    restrictions: order(shared),
    policies: { p: { restrictions: order(own) } },
  };
}

function policyIn(world, order = (list) => list) {
  const source = sourceOf(world, order);
  return narrowed(policyFrom(source), tenantPolicyFrom(order(world.tenant), source));
}

function callsOf(context, agent) {
  return TOOLS.flatMap((tool) =>
    [0, 2, undefined].map((n) => {
      const request = {
        action: "execute",
        resource: toolResource(context, agent, tool),
        input: n === undefined ? {} : { n },
        toolCallId: `call-${n}`,
        now: (n ?? 0) * 1000,
      };
      return { tool, n, request };
    }),
  );
}

const visibleTo = (policy, context, agent) =>
  visibleTools(policy, context, agentOf(policy, agent)).map(({ listing }) => listing.name);

function model({ grants, shared, own, tenant, gate, held }, agent, tool, n) {
  const roles = ROLES.filter(
    (role) => held.includes(role) || (role === "r2" && held.includes("r0")),
  );
  const outcome = (rule) =>
    (rule.ids?.includes(tool) ?? true) && MEANINGS[rule.when ?? "true"]({ roles, tool, n });
  const role = roles.find((name) =>
    grants[ROLES.indexOf(name)].some((rule) => outcome(rule) === true),
  );
  if (!role) return { code: "no_permission" };
  const gates = gate
    ? [
        {
          id: `authorize:${agent}/${tool}`,
          when: gate,
          obligations: [{ kind: "requires-approval" }],
        },
      ]
    : [];
  const tenants = tenant.map((rule) => ({ ...rule, id: `tenant:${rule.id}` }));
  const rules = [...gates, ...(agent === "a" ? own : []), ...shared, ...tenants];
  const matching = rules.filter((rule) => outcome(rule) === true);
  const denial = matching.find((rule) => rule.deny);
  if (denial) return { code: "restricted", ruleId: denial.id, reason: denial.deny };
  const failure = rules.find((rule) => outcome(rule) === FAILS);
  if (failure) return { code: "condition_error", ruleId: failure.id };
  const askedBy = matching
    .filter((rule) => rule.obligations.some(({ fields }) => !fields))
    .map(({ id }) => id);
  const fields = matching.flatMap((rule) => rule.obligations.flatMap((it) => it.fields ?? []));
  const obligations = [
    ...(askedBy.length > 0 ? [{ kind: "requires-approval" }] : []),
    ...[...new Set(fields)].sort().map((field) => ({ kind: "redact", fields: [field] })),
  ];
  return { allow: true, ruleId: `role:${role}`, askedBy, obligations };
}

test("decisions match a plain model in either order of rules, and a hidden tool is always denied", async () => {
  const seen = new Set();
  const property = fc.property(worlds, (world) => {
    const policy = policyIn(world);
    const reversed = policyIn(world, (list) => list.toReversed());
    const context = userWith(...world.held);
    for (const agent of ["a", "b"]) {
      const visible = visibleTo(policy, context, agent);
      for (const { tool, n, request } of callsOf(context, agent)) {
        const decision = decide(policy, context, request);
        expect(decision).toMatchObject(model(world, agent, tool, n));
        expect(decide(reversed, context, request)).toEqual(decision);
        if (!visible.includes(tool)) expect(decision.allow).toBe(false);
        seen
          .add(decision.code ?? "allow")
          .add(visible.includes(tool) ? "visible" : `hidden ${decision.code}`);
      }
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
  expect(seen.size).toBe(8);
});

test("no tenant policy, fresh or stale, turns a denial into an allow, removes an obligation or shows a tool", async () => {
  const seen = new Set();
  const property = fc.property(worlds, fc.subarray(TOOLS), (world, kept) => {
    const source = sourceOf(world);
    const tenant = tenantPolicyFrom(world.tenant, source);
    // A later bundle, in which tools are gone and the agent `b` can no longer ask.
    const tools = kept.map((name) => ({ name, effect: "read" }));
    const later = bundleFrom({
      agents: { a: { tools }, b: { tools, emit: ["done"] } },
      roles: { r0: { permissions: [{ action: "*", resourceType: "tool" }] } },
    });
    const context = userWith(...world.held);
    const asWritten = narrowed(policyFrom(later), tenant);
    const pairs = [
      ["fresh", policyFrom(source), narrowed(policyFrom(source), tenant)],
      ["stale", asWritten, narrowed(asWritten, revalidateTenantPolicy(tenant, later))],
    ];
    for (const [age, wide, narrow] of pairs) {
      for (const agent of ["a", "b"]) {
        const visible = visibleTo(narrow, context, agent);
        expect(visibleTo(wide, context, agent)).toEqual(expect.arrayContaining(visible));
        for (const { tool, request } of callsOf(context, agent)) {
          const before = decide(wide, context, request);
          const after = decide(narrow, context, request);
          if (before.allow && !after.allow) seen.add(`${age} denies`);
          if (!after.allow) continue;
          expect([before.allow, visible.includes(tool)]).toEqual([true, true]);
          expect(after.obligations).toEqual(expect.arrayContaining([...before.obligations]));
          expect(after.askedBy).toEqual(expect.arrayContaining([...before.askedBy]));
          if (after.obligations.length > before.obligations.length) seen.add(`${age} obliges`);
        }
      }
    }
  });
  await fc.assert(property, { seed: 2, numRuns: 150 });
  expect([...seen].sort()).toEqual(["fresh denies", "fresh obliges", "stale denies"]);
});
