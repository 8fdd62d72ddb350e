import * as fc from "fast-check";
import { expect, test } from "vitest";
import { readBundleWithoutWarnings } from "../../../src/core/bundle/read.ts";
import { compileCondition, parseCondition } from "../../../src/core/cel/index.ts";
import { readBundle } from "../../../src/tooling/lint/index.ts";

const inputSchema = {
  type: "object",
  required: ["amount", "currency", "count", "lines", "buyer"],
  properties: {
    amount: { type: "number" },
    count: { type: "integer", minimum: 1, maximum: 9 },
    currency: { enum: ["EUR", "USD"] },
    note: { type: "string" },
    memo: { anyOf: [{ type: "string" }, { type: "null" }] },
    lines: { type: "array", items: { $ref: "#/$defs/line" } },
    buyer: { type: "object", properties: { vip: { type: "boolean" } } },
  },
  $defs: {
    line: {
      required: ["price"],
      properties: { price: { type: "number" }, part: { $ref: "#/$defs/line" } },
      additionalProperties: false,
      type: "object",
    },
  },
};
const pay = { name: "pay", effect: "external-write", category: "billing", inputSchema };
const look = { name: "look", effect: "read", inputSchema: { type: "object" } };
const onTools = { action: "execute", resourceType: "tool" };
const asks = { obligations: [{ kind: "requires-approval" }] };

function textOf({ tools = [pay, look], ...rest }: { tools?: object[] }) {
  return JSON.stringify({
    version: 1,
    agents: { a: { tools } },
    resourceTypes: { doc: { attributes: { owner: "string", level: "number" } } },
    totals: { paid: { tools: ["pay"], sum: 1, per: "tenant", window: "1h" } },
    roles: { clerk: { permissions: [onTools] } },
    ...rest,
  });
}
const found = (bundle: object) =>
  readBundle(textOf(bundle))
    .problems.filter(({ code }) => code !== "gate_hole")
    .map(({ severity, code, message }) => `${severity} ${code}: ${message}`);
const gate = (authorize: unknown, rest = {}) => ({ tools: [{ ...pay, authorize, ...rest }] });
const deny = (when: string | undefined, rest = {}) => ({
  restrictions: [{ id: "r", ...onTools, deny: "No.", when, ...rest }],
});
const grant = (when: string) => ({
  roles: { clerk: { permissions: [onTools, { ...onTools, when }] } },
});
const onDocs = { action: "read", resourceType: "doc" };
const erase = { name: "erase", effect: "destructive" };

test.each([
  [
    'warning unlisted_field: the schema of input does not list "amont"; did you mean "amount"?',
    gate("input.amont > 1"),
  ],
  [
    'error unknown_field: l has no field "prize"; did you mean "price"?',
    gate("input.lines.exists(l, l.prize > 1)"),
  ],
  ['error unknown_field: principal has no field "role"', gate('"clerk" in principal.role')],
  [
    'error unknown_total: totals has no field "payd"; did you mean "paid"?',
    gate("totals.payd > 1"),
  ],
  [
    'error unknown_role: no role "clerc"; did you mean "clerk"?',
    deny('"clerc" in principal.roles'),
  ],
  ['warning unknown_role: no role "clerc"', grant('"clerc" in principal.roles')],
  ['error unknown_role: no role "clerc"', grant('!principal.roles.exists(r, r == "clerc")')],
  ['error unknown_tool: no tool "lok"', gate('"lok" in history.tools')],
  ['error unknown_agent: no agent "b"', deny('resource.agent in ["b"]')],
  [
    'warning unknown_value: input.currency never holds "EURO"; did you mean "EUR"?',
    gate('input.currency == "EURO"'),
  ],
  ['did you mean "destructive"?', deny('resource.effect == "destuctive"')],
  ["error never_equal: input.amount is double", gate('input.amount == "0"')],
  ["warning never_equal", gate('input.amount != "0"')],
  ["error never_equal", gate('input.amount in ["0", "1"]')],
  ["error never_equal: resource.level is double", deny('resource.level == "high"', onDocs)],
  ["warning type_mismatch: cannot apply > to double and string", gate('input.amount > "10"')],
  ["cannot apply startsWith to double and string", gate('input.amount.startsWith("1")')],
  ["cannot apply + to int and double", gate("size(input.lines) + input.amount > 1")],
  ["cannot apply > to string or null and int", gate("has(input.memo) && input.memo > 1")],
  ["input.amount is double, where bool is needed", gate("input.amount")],
  ["warning optional_field: input.note may be absent", gate('input.note == "x"')],
  ["test has(input.note) first", gate('has(input.note) || input.note == "x"')],
  ["test has(input.buyer.vip) first", gate("input.buyer.vip")],
  ['warning unlisted_field: for "look"', deny("input.amount > 5000")],
  [
    'warning optional_field: for "look", resource.category',
    deny('resource.category == "billing" && now.getHours() > 18'),
  ],
  ['the schema of approved does not list "sum"', gate(true, { remember: "approved.sum > 1" })],
  [
    "input.lines is list, where double",
    { totals: { t: { tools: ["pay"], sum: "input.lines", per: "tenant", window: "1h" } } },
  ],
  ["warning gate_never_asks", gate("input.amount > 10 && input.amount < 0")],
  ["warning gate_never_asks", gate("input.count > 9")],
  ["warning gate_never_asks", gate("input.count > 1 && 2 > input.count")],
  ["warning gate_never_asks", gate('resource.effect == "read"')],
  ["warning gate_always_asks", gate("input.amount >= 0 || input.amount <= 10")],
  ["warning gate_always_asks", gate('input.currency != "EUR" || input.currency != "USD"')],
  ["warning gate_always_asks", deny("1 < 2", { deny: undefined, ...asks })],
  ["warning rule_never_matches", deny("resource.level > 3.0 && resource.level <= 3.0", onDocs)],
  [
    "warning rule_never_matches",
    grant('"clerk" in principal.roles && !("clerk" in principal.roles)'),
  ],
  ["true for no call of the tools", deny('resource.effect == "read"', { ids: ["pay"] })],
  ['no agent with authorizationPolicyId "p"', { policies: { p: deny(undefined) } }],
  [
    'warning unreachable_tool: no role can run "look"',
    { roles: { clerk: { permissions: [{ ...onTools, when: 'resource.category == "billing"' }] } } },
  ],
  [
    'no role can run "pay": the restriction "r" denies every call',
    deny(undefined, { ids: ["pay"] }),
  ],
  ['warning ungated_destructive: "erase"', { tools: [pay, erase] }],
])("the one problem says: %s", (expected, bundle) => {
  expect(found(bundle)).toEqual([expect.stringContaining(expected)]);
  expect(readBundleWithoutWarnings(textOf(bundle)).ok).toBe(readBundle(textOf(bundle)).ok);
});

test.each(
  [
    gate("!(input.amount >= 0.0 && input.amount <= 10.0)"),
    gate(true),
    gate('has(input.note) && input.note == "x"'),
    gate('input.note == "x" || !has(input.note)'),
    gate('"note" in input ? input["note"].startsWith("x") : true'),
    gate("input.lines.exists(l, has(l.part) && l.part.price > 1)"),
    gate("input.amount == null || input.count == 3"),
    gate('now - timestamp("2030-01-01T00:00:00Z") > duration("1h") || facts.a.b > totals.paid'),
    gate("input.any.thing > 1", { inputSchema: undefined }),
    gate("input.x > 1", {
      inputSchema: {
        additionalProperties: false,
        required: ["x"],
        patternProperties: { "^x": {} },
      },
    }),
    gate('input.kind == "a" && input.x > 1', {
      inputSchema: { oneOf: [{ required: ["kind", "x"] }, { required: ["kind"] }] },
    }),
    deny('resource.id == "pay" && input.amount > 5000'),
    deny("has(input.amount) && input.amount > 5000"),
    grant('resource.category == "billing"'),
    grant("input.amount < 10"),
    {
      tools: [pay, erase],
      ...deny('resource.effect == "destructive"', { deny: undefined, ...asks }),
    },
  ].map((bundle, index) => [index, bundle] as const),
)("sound bundle %i gets no problem", (_, bundle) => {
  expect(found(bundle)).toEqual([]);
});

test("every slip in one condition is told, and a warning hides no error at the same place", () => {
  expect(found(gate("input.note == 1 || totals.x > 1 || input.amont > 1")).join()).toMatch(
    /optional_field.*never_equal.*unknown_total.*unlisted_field/,
  );
  expect(found(deny("resource.ownr == 'a' || resource.levl > 1.0", onDocs))).toHaveLength(2);
});

test("rules that cover too many tools to visit raise no false alarm", () => {
  const tools = Array.from({ length: 300 }, (_, n) => ({ ...look, name: `t${n}` }));
  // Visited, each tool would be found not to list the field.
  const permissions = [{ ...onTools, when: "input.amount < 10.0".padEnd(8000) }];
  expect(found({ tools, totals: {}, roles: { clerk: { permissions } } })).toEqual([]);
});

test("a random gate is said to always or never ask exactly when the evaluator agrees", async () => {
  const operator = fc.constantFrom("<", "<=", ">", ">=", "==", "!=");
  const field = fc.constantFrom("input.amount", "input.count");
  const number = fc.constantFrom("-1", "1", "2.0", "2.5", "9");
  const { formula } = fc.letrec<{ formula: string }>((tie) => ({
    formula: fc.oneof(
      { maxDepth: 2 },
      fc
        .tuple(field, operator, number, fc.boolean())
        .map(([a, op, b, flip]) => (flip ? `${b} ${op} ${a}` : `${a} ${op} ${b}`)),
      tie("formula").map((it) => `!(${it})`),
      fc
        .tuple(tie("formula"), fc.constantFrom("&&", "||"), tie("formula"))
        .map((parts) => `(${parts.join(" ")})`),
    ),
  }));
  const inputs = [-2, -1, 0, 1, 1.5, 2, 2.25, 2.5, 3, 9, 10].flatMap((amount) =>
    [1, 2, 3, 9].map((count) => ({ amount, count })),
  );
  const seen = new Set<string>();
  const property = fc.property(formula, (source) => {
    const parsed = parseCondition(source, ["input"]);
    if (!parsed.ok) throw new Error(source);
    const condition = compileCondition(parsed.expr);
    const results = new Set(inputs.map((input) => condition.test({ input })));
    const expected =
      results.size === 2 ? "" : `gate_${results.has(true) ? "always" : "never"}_asks`;
    seen.add(expected);
    expect(/gate_\w+/.exec(found(gate(source)).join())?.[0] ?? "").toBe(expected);
  });
  await fc.assert(property, { seed: 6, numRuns: 200 });
  expect(seen.size).toBe(3);
});
