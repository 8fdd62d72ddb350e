import * as fc from "fast-check";
import { expect, test } from "vitest";
import { explain } from "../../../src/tooling/explain/explain.ts";
import { outcomeOf } from "../../../src/tooling/explain/outcome.ts";
import { testCaseSchema } from "../../../src/tooling/explain/test-case.ts";
import { inWords } from "../../../src/tooling/explain/words.ts";
import { narrowed, policyFrom, tenantPolicyFrom } from "./fixtures.ts";

const ROLES = ["r0", "r1", "r2"];
const ALL = { r: { permissions: [{ action: "*", resourceType: "tool" }] } };

function explainGate(authorize, testCase = {}, agent = {}, rest = {}) {
  const agents = { a: { tools: [{ name: "t", effect: "read", authorize }], ...agent } };
  const policy = policyFrom({ agents, roles: ALL, defaultRoles: ["r"], ...rest });
  return explain(policy, testCaseSchema.parse({ call: { tool: "t" }, ...testCase }), 0);
}

const withInput = (input) => ({ call: { tool: "t", input } });

test("a condition shows each value that it reads once, and what it could not read", () => {
  const gate = `input.n > 1.0 && input.n < facts.max && has(input.to) && input["a b"][0] == "x"
    && input.items.all(it, it.price < input.cap) && now > timestamp("2020-01-01T00:00:00Z")`;
  const input = { n: 2, "a b": ["x"], items: [{ price: 1 }], cap: 5 };
  const { restrictions } = explainGate(gate, {
    ...withInput(input),
    now: "2026-01-01T01:00:00+01:00",
  });
  expect(restrictions[0].saw).toEqual([
    { name: "input.n", value: 2 },
    { name: "facts.max", error: "no such key: max" },
    { name: "has(input.to)", value: false },
    { name: 'input["a b"][0]', value: "x" },
    { name: "input.items", value: [{ price: 1 }] },
    { name: "input.cap", value: 5 },
    { name: "now", value: "2026-01-01T00:00:00Z" },
  ]);
});

test("a long value is cut, and the account says so", () => {
  const explanation = explainGate('input.s == ""', withInput({ s: "x".repeat(10_000) }));
  expect(JSON.stringify(explanation).length).toBeLessThan(2000);
  expect(JSON.stringify(inWords(explanation))).toContain("cut; 10002 characters in all");
});

test("roles are told apart as given, default, inherited and unknown", () => {
  const roles = { ...ALL, lead: { inherits: ["staff"] }, staff: { inherits: ["r"] } };
  const found = explainGate(false, { principal: { roles: ["lead", "laed"] } }, {}, { roles });
  expect(found.roles).toEqual([
    { role: "lead", held: "given" },
    { role: "r", held: "default" },
    { role: "staff", held: "inherited", from: "lead" },
  ]);
  expect(found.ignoredRoles).toEqual(["laed"]);
});

test("observe mode reports what enforcing would do", () => {
  expect(explainGate(true, {}, { mode: "observe" }).outcome).toMatchObject({
    is: "asks",
    observed: true,
  });
});

test("a router, which has nobody to ask, denies what would be asked", () => {
  const router = { type: "mcp-router", mcp: [{ name: "m", url: "https://mcp.example/" }] };
  const obligations = [{ kind: "requires-approval" }];
  const restrictions = [
    { id: "ask", action: "execute", resourceType: "tool", when: "input.n > 1.0", obligations },
  ];
  expect(
    explainGate(undefined, withInput({ n: 2 }), router, { restrictions }).outcome,
  ).toMatchObject({
    is: "denied",
    code: "capability_unavailable",
    ruleId: "ask",
  });
});

const optional = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 3 });
const SHARED = [
  '"r2" in principal.roles',
  "principal.attributes.level > 1.0",
  'principal.claims.team == "x"',
  'now > timestamp("2026-06-01T00:00:00Z")',
];
const CONDITIONS = {
  tool: [
    ...SHARED,
    ...["input.n > 1.0", "input.n > facts.max", "totals.spent > 5.0", "history.untrusted"],
    ...['resource.category == "c"', 'tool.id == "call_1"', '"t1" in history.tools'],
  ],
  doc: [...SHARED, "resource.owner == principal.id", 'resource.id == "t0"'],
};
const EFFECTS = [
  { deny: "No." },
  { obligations: [{ kind: "requires-approval" }] },
  { obligations: [{ kind: "redact", fields: ["owner"] }] },
];
const QUORUM = {
  obligations: [{ kind: "requires-approval", approvers: { roles: ["r1"], count: 2 } }],
};

function worldsOf(type) {
  const effect = fc.constantFrom(...EFFECTS, ...(type === "tool" ? [QUORUM] : []));
  const when = optional(fc.constantFrom(...CONDITIONS[type]));
  const target = fc.record({
    action: fc.constantFrom("*", type === "tool" ? "execute" : "read"),
    resourceType: fc.constant(type),
    ids: optional(fc.subarray(["t0", "t1"], { minLength: 1 })),
    when,
  });
  const restrictions = (prefix) =>
    fc
      .array(fc.tuple(target, effect), { maxLength: 2 })
      .map((rules) => rules.map(([rule, does], n) => ({ id: prefix + n, ...rule, ...does })));
  const id = fc.constantFrom("t0", "t1");
  const call =
    type === "tool"
      ? fc.record({
          tool: id,
          input: fc.constantFrom({ n: 0 }, { n: 2 }, {}, { n: "2" }),
          toolCallId: optional(fc.constant("other")),
        })
      : fc.record({
          agent: optional(fc.constant("a")),
          action: fc.constant("read"),
          resource: fc.record({
            type: fc.constant("doc"),
            id: optional(id),
            attributes: fc.constantFrom({ owner: "somebody" }, { owner: "x" }, { owner: null }),
          }),
        });
  const testCase = fc.record({
    principal: fc.record({
      roles: fc.subarray(ROLES, { minLength: 1 }),
      attributes: optional(fc.record({ level: fc.nat(3) })),
      claims: optional(fc.record({ team: fc.constantFrom("x", "y") })),
    }),
    call,
    facts: optional(fc.record({ max: fc.nat(3) })),
    totals: optional(fc.record({ spent: fc.nat(10) })),
    history: optional(fc.record({ untrusted: fc.boolean(), tools: fc.subarray(["t0", "t1"]) })),
    now: fc.constantFrom("2026-01-01T00:00:00Z", "2026-12-01T00:00:00Z"),
  });
  return fc.record({
    grants: fc.array(fc.array(target, { maxLength: 3 }), { minLength: 3, maxLength: 3 }),
    ...{ shared: restrictions("s"), own: restrictions("o"), tenant: restrictions("s") },
    gate: type === "tool" ? when : fc.constant(undefined),
    testCases: fc.array(testCase, { minLength: 8, maxLength: 8 }),
  });
}

function policyIn({ grants, shared, own, tenant, gate }) {
  const inputSchema = { type: "object", properties: { n: { type: "number" } } };
  const tools = [
    { name: "t0", effect: "read", authorize: gate, category: "c", inputSchema },
    { name: "t1", effect: "read", authorize: gate },
  ];
  const source = {
    agents: { a: { tools, authorizationPolicyId: "p" } },
    resourceTypes: { doc: { attributes: { owner: "string" } } },
    totals: { spent: { tools: ["t1"], sum: "input.n", per: "tenant", window: "1h" } },
    roles: Object.fromEntries(
      ROLES.map((role, n) => [role, { inherits: n === 0 ? ["r2"] : [], permissions: grants[n] }]),
    ),
    restrictions: shared,
    policies: { p: { restrictions: own } },
  };
  return narrowed(policyFrom(source), tenantPolicyFrom(tenant, source));
}

/** What a reader who knows the documented order would conclude from the account alone. */
function conclusionOf({ inputSchema, permissions, restrictions, totalsError }) {
  const idsOf = (rules) => rules.map(({ id }) => id).sort();
  const matching = restrictions.filter(({ result }) => result === "matches");
  const [role] = permissions.flatMap((it) => (it.result === "matches" ? it.role : [])).sort();
  const [denier] = idsOf(matching.filter(({ deny }) => deny));
  const [broken] = idsOf(restrictions.filter(({ result }) => result === "error"));
  if (inputSchema?.fits === false) return { is: "denied", code: "invalid_input" };
  if (!role) return { is: "denied", code: "no_permission" };
  if (denier) return { is: "denied", code: "restricted", ruleId: denier };
  if (broken || totalsError) return { is: "denied", code: "condition_error", ruleId: broken };
  const asking = matching.filter(({ obligations }) => obligations[0].kind === "requires-approval");
  if (asking.length === 0) {
    return { is: "free", ruleId: `role:${role}`, redacts: matching.length > 0 ? ["owner"] : [] };
  }
  const requester = asking.some(({ obligations }) => !obligations[0].approvers);
  return { is: "asks", askedBy: idsOf(asking), needs: { requester } };
}

test("the rule-by-rule account always leads to the outcome that the gateway's code gives", async () => {
  const seen = new Set();
  const property = fc.property(fc.oneof(worldsOf("tool"), worldsOf("doc")), (world) => {
    const policy = policyIn(world);
    for (const written of world.testCases) {
      const testCase = testCaseSchema.parse(written);
      const account = explain(policy, testCase, 0);
      const { outcome } = account;
      expect(outcome).toEqual(outcomeOf(policy, testCase, 0));
      expect(outcome.is === "hidden" ? { is: "denied" } : outcome).toMatchObject(
        outcome.is === "hidden" ? { is: conclusionOf(account).is } : conclusionOf(account),
      );
      seen.add(outcome.code ?? outcome.is);
    }
  });
  await fc.assert(property, { seed: 6, numRuns: 150 });
  expect([...seen].sort().join(" ")).toBe(
    "asks condition_error free hidden invalid_input no_permission restricted",
  );
});
