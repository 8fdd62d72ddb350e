import { describe, expect, test } from "vitest";
import { readBundle } from "../../../../src/tooling/lint/index.ts";
import { ASKS, bundleWith, checked, ON_TOOLS, objectOf, repairIn, variablesIn } from "./support.ts";

const OPEN = "input.amount > 10.0";
const CLOSED = "!(input.amount >= 0.0 && input.amount <= 10.0)";
const amountOf = (schema) => objectOf({ amount: schema });
const holesOf = (...args) => checked(bundleWith(...args)).holes;

/** The example really passes. The repair stops it, has no hole, and leaves `intended` free. */
function expectHole(gate, schema, example, intended) {
  const { holes, runsUnasked } = checked(bundleWith(gate, schema));
  expect(holes.map((hole) => hole.example)).toEqual([example]);
  const variables = variablesIn(holes[0]);
  expect(runsUnasked(example, variables)).toBe(true);

  const repaired = checked(bundleWith(repairIn(holes[0]), schema));
  expect(repaired.holes).toEqual([]);
  expect(repaired.runsUnasked(example, variables)).toBe(false);
  expect(repaired.runsUnasked(intended, variables), holes[0].message).toBe(true);
}

test("a warning points at the field, shows an input and gives the repair", () => {
  const result = readBundle(`version: 1
agents:
  a:
    tools:
      - name: refund
        effect: external-write
        authorize: 10.0 < input.amount
`);
  expect(result.ok).toBe(true);
  expect(result.problems).toContainEqual({
    severity: "warning",
    code: "gate_hole",
    path: "agents.a.tools[0].authorize",
    line: 7,
    column: 27,
    message: `input.amount has no lower limit, so "refund" runs unasked with {"amount":-1}; write '${CLOSED}'`,
    example: { amount: -1 },
  });
});

describe("a range that is open below zero", () => {
  test.for([
    OPEN,
    "input.amount >= 10",
    "!(input.amount <= 10.0)",
    "!(10.0 > input['amount'])",
    "(input.amount <= 10.0) == false",
    "input.amount <= 10.0 ? false : true",
    "input.amount > 10.0 && input.amount < 1000.0",
    "input.amount * 100.0 > 1000.0",
    "-input.amount < -10.0",
    "int(input.amount) > 10",
    "has(input.amount) && input.amount > 10.0",
    "has(input.amount) ? (input.amount > 10.0 ? true : false) : true",
    "totals.spent + input.amount > 100.0",
    'input.amount > 10.0 && !("manager" in principal.roles)',
    'input.amount > ("manager" in principal.roles ? 100.0 : 10.0)',
    '!("manager" in principal.roles) || input.amount > 10.0',
    "history.untrusted || input.amount > 10.0",
    "input.amount > facts.limit",
    'resource.effect != "read" && input.amount > 10.0',
    "// small ones are free\ninput.amount > 10.0 // euros\n  || input.amount == 7.0",
  ])("is found in %s", (gate) => {
    expectHole(gate, undefined, { amount: -1 }, { amount: 0 });
  });

  test.for([
    [{ type: "integer" }, -1],
    [{ type: "number", minimum: -0.5 }, -0.25],
    [{ type: "number", exclusiveMinimum: -0.5 }, -0.25],
    [{ type: "integer", multipleOf: 5 }, -5],
    [{ type: "integer", multipleOf: 1.5 }, -3],
    [{ type: "number", multipleOf: 0.01, minimum: -0.015 }, -0.01],
    [{ enum: [0, 50, -20] }, -20],
    [{ anyOf: [{ type: "number", minimum: 0 }, { const: -7 }] }, -7],
    [{ type: ["null", "number"], maximum: 10 }, -1],
  ])("is found under the schema %j", ([schema, amount]) => {
    expectHole(OPEN, amountOf(schema), { amount }, { amount: 0 });
  });

  test.for([
    [`${OPEN} || input.amount == -1.0`, (n) => ({ amount: 2 * n })],
    [`${OPEN} || input.currency != "EUR"`, (amount) => ({ amount, currency: "EUR" })],
    [`${OPEN} && input.currency in ["EUR"]`, (amount) => ({ amount, currency: "EUR" })],
    [`!(input.amount <= 10.0 && input.test)`, (amount) => ({ amount, test: true })],
    [`${OPEN} || size(input.note) < 3`, (amount) => ({ amount, note: "aaa" })],
    ["input.order.total > 10.0", (total) => ({ order: { total } })],
    ["input.lines.exists(l, l.price > 10.0)", (price) => ({ lines: [{ price }] })],
    ["!input.prices.all(p, p <= 10.0)", (price) => ({ prices: [price] })],
    ["input.lines.map(l, l.price).exists(p, p > 10.0)", (price) => ({ lines: [{ price }] })],
    ["size(input.lines.filter(l, l.price > 10.0)) > 0", (price) => ({ lines: [{ price }] })],
  ])("is found among other fields in %s", ([gate, inputWith]) => {
    expectHole(gate, undefined, inputWith(-1), inputWith(1));
  });

  test("is found in a number that is sent as text", () => {
    const schema = amountOf({ type: "string" });
    expectHole("double(input.amount) > 10.0", schema, { amount: "-1" }, { amount: "5" });
  });

  test("has an example with every required field", () => {
    const schema = objectOf(
      {
        id: { type: "string", pattern: "^ORD-\\d{4}$" },
        by: { type: "string", format: "email" },
        reason: { type: "string", minLength: 9 },
        tags: { type: "array", minItems: 2, uniqueItems: true, items: { enum: ["a", "b"] } },
        pay: { $ref: "#/$defs/pay" },
      },
      { $defs: { pay: objectOf({ amount: { type: "number" }, currency: { enum: ["EUR"] } }) } },
    );
    const rest = { id: "ORD-1111", by: "user@example.com", reason: "exampleee", tags: ["a", "b"] };
    const paying = (amount) => ({ ...rest, pay: { amount, currency: "EUR" } });
    expectHole("input.pay.amount > 10.0", schema, paying(-1), paying(10));
  });

  test.for([
    [CLOSED],
    ["input.amount < 0.0 || input.amount > 10.0"],
    ["input.amount > 10.0 || input.amount < -10.0"],
    ["input.amount * input.amount > 100.0"],
    ["input.amount < 10.0"],
    ["!(input.amount in [5.0, 10.0])"],
    ["size(input.amount) > 10"],
    [OPEN, amountOf({ type: "number", minimum: 0 })],
    [OPEN, amountOf({ type: "number", exclusiveMinimum: 0 })],
    [OPEN, amountOf({ type: "integer", minimum: -0.5 })],
    [OPEN, amountOf({ type: "integer", exclusiveMinimum: -1 })],
    [OPEN, amountOf({ type: "number", minimum: -4, multipleOf: 5 })],
    [OPEN, amountOf({ enum: [5, 50] })],
    [OPEN, amountOf({ const: 5 })],
    [OPEN, { allOf: [amountOf({ type: "number" }), amountOf({ minimum: 0 })] }],
  ])("is not seen in %s under %j", ([gate, schema]) => {
    expect(holesOf(gate, schema)).toEqual([]);
  });
});

describe("a look-alike", () => {
  const [ADDRESS, SITE] = ["ann@example.com", "https://example.com/a"];
  const [LONGER, LONGER_SITE] = ["user@example.com.evil.test", "https://example.com.evil.test/"];

  test.for([
    ["to", '!input.to.endsWith("example.com")', "user@evilexample.com", ADDRESS],
    ["x", '!input.x.lowerAscii().endsWith("example.com")', "user@evilexample.com", ADDRESS],
    ["to", '!input.to.contains("@example.com")', LONGER, ADDRESS],
    ["to", 'input.to.indexOf("@example.com") < 0', LONGER, ADDRESS],
    ["to", 'input.to.endsWith("example.com") ? false : true', "user@evilexample.com", ADDRESS],
    ["to", '!input.to.endsWith("ann@example.com")', "evilann@example.com", ADDRESS],
    ["to", '!input.to.matches("@example.com")', LONGER, ADDRESS],
    ["to", '!input.to.matches(r"^[a-z]+@(example|other)\\.com")', LONGER, ADDRESS],
    ["to", '!["example.com", "b.org"].exists(d, input.to.contains("@" + d))', LONGER, "a@b.org"],
    ["host", '!input.host.endsWith("example.com")', "evilexample.com", "example.com"],
    ["host", '!input.host.startsWith("10.0.")', "10.0.1.evil.test", "10.0.3.4"],
    ["url", '!input.url.startsWith("https://example.com")', LONGER_SITE, SITE],
    ["url", 'input.url.indexOf("https://example.com") != 0', LONGER_SITE, SITE],
    ["url", '!input.url.matches(r"^https://example\\.com")', LONGER_SITE, SITE],
    ["url", '!input.url.contains("example.com")', "https://evilexample.com", SITE],
    [
      "url",
      '!input.url.endsWith(".example.com")',
      "https://evil.test/www.example.com",
      "https://a.example.com",
    ],
    [
      "url",
      '!input.url.startsWith("http://localhost:3000")',
      "http://localhost:3000@evil.test/",
      "http://localhost:3000/a",
    ],
    ["path", '!input.path.startsWith("/safe/")', "/safe/../secret", "/safe/a.txt"],
    ["path", '!input.path.startsWith("docs/")', "docs/../secret", "docs/a.txt"],
    ["path", '!input.path.startsWith("/safe")', "/safe-evil/secret", "/safe/a.txt"],
    ["path", '!input.path.contains("/safe/")', "/evil/safe/secret", "/safe/a.txt"],
    [
      "path",
      '!input.path.startsWith("/safe/") || !input.path.endsWith(".txt")',
      "/safe/../secret.txt",
      "/safe/a.txt",
    ],
  ])("%s passes %s", ([field, gate, value, intended]) => {
    expectHole(gate, undefined, { [field]: value }, { [field]: intended });
  });

  test("is found in a list, and fits the format", () => {
    const schema = objectOf({ cc: { type: "array", items: { type: "string", format: "email" } } });
    const gate = 'input.cc.exists(a, !a.contains("@example.com"))';
    expectHole(gate, schema, { cc: [LONGER] }, { cc: [ADDRESS, ADDRESS] });
  });

  test.for([
    ['!input.to.endsWith("@example.com")'],
    ['!input.host.endsWith(".example.com")'],
    ['!input.url.startsWith("https://example.com/")'],
    ['!input.path.startsWith("/safe/") || input.path.contains("..")'],
    ['!input.path.matches("^/safe/[a-z]+$")'],
    ['!input.to.matches(r"^[a-z]+@example\\.com$")'],
    ['!(input.to.contains("example.com") && input.to.endsWith("@example.com"))'],
    ['input.to.endsWith("rival.com")'],
    ['!input.file.endsWith(".pdf")'],
    ['!input.name.endsWith("report.pdf")'],
    ['!input.query.startsWith("SELECT ")'],
    ['!input.to.endsWith("example.com")', objectOf({ to: { enum: [ADDRESS, "a@b.org"] } })],
    ['!input.to.contains("@example.com")', objectOf({ to: { pattern: "@example\\.com$" } })],
    ['!input.path.startsWith("/safe/")', objectOf({ path: { pattern: "^[a-z/]+$" } })],
  ])("does not pass %s under %j", ([gate, schema]) => {
    expect(holesOf(gate, schema)).toEqual([]);
  });
});

test("each of a gate's holes has a warning, and one repair closes all", () => {
  const holes = holesOf(`${OPEN} || !input.to.contains("@example.com")`);
  expect(holes.map((hole) => hole.example)).toEqual([
    { amount: -1, to: "user@example.com" },
    { amount: 1, to: "user@example.com.evil.test" },
  ]);
  const repaired = `${CLOSED} || !input.to.endsWith("@example.com")`;
  expect(holes.map(repairIn)).toEqual([repaired, repaired]);
});

describe("among other rules", () => {
  const asking = { id: "large", ...ASKS, when: OPEN };
  const denying = (when) => ({ id: "no", ...ON_TOOLS, when, deny: "No." });
  const permitting = (when) => ({ roles: { member: { permissions: [{ ...ON_TOOLS, when }] } } });

  test.for([[["t"]], [undefined]])("a restriction with the ids %j is a gate", ([ids]) => {
    expect(holesOf(undefined, undefined, { restrictions: [{ ...asking, ids }] })).toMatchObject([
      { path: "restrictions[0].when", example: { amount: -1 } },
    ]);
  });

  test.for([
    ["the tool's own gate asks", CLOSED, { restrictions: [asking] }],
    ["the tool always asks", true, { restrictions: [asking] }],
    ["a restriction denies", OPEN, { restrictions: [denying("input.amount < 0.0")] }],
    ["no permission reaches", OPEN, permitting("input.amount >= 0.0")],
    ["no agent has the policy", undefined, { policies: { p: { restrictions: [asking] } } }],
  ])("there is no hole where %s", ([, gate, more]) => {
    expect(holesOf(gate, undefined, more)).toEqual([]);
  });

  test("the example passes the other rules too", () => {
    const restrictions = [denying('input.amount == -1.0 || input.currency != "EUR"')];
    const more = { restrictions, ...permitting("input.test") };
    const { holes, runsUnasked } = checked(bundleWith(OPEN, undefined, more));
    expect(holes).toMatchObject([{ example: { amount: -2, currency: "EUR", test: true } }]);
    expect(runsUnasked(holes[0].example)).toBe(true);
  });
});

test("a gate too intricate to search costs the next gate nothing", () => {
  const sum = Array.from({ length: 40 }, (_, n) => `input.n${n}`).join(" + ");
  const bundle = bundleWith(OPEN);
  const intricate = { effect: "read", authorize: `${sum} > 5.0 || ${sum} <= 5.0` };
  for (let n = 0; n < 6; n++) bundle.agents.a.tools.unshift({ name: `t${n}`, ...intricate });
  expect(checked(bundle).holes).toMatchObject([{ example: { amount: -1 } }]);
});

test.for([
  { required: 5 },
  { properties: { amount: { $ref: "#/nowhere" } } },
  { required: ["next"], properties: { next: { $ref: "#" } }, type: "object" },
  amountOf({ anyOf: [{ type: "null" }, { $ref: "#/properties/amount" }] }),
  objectOf({ list: { type: "array", minItems: 1e9 }, text: { minLength: 1e9 } }),
])("the schema %j, which no small input fits, yields no example", (schema) => {
  const { problems } = readBundle(JSON.stringify(bundleWith(OPEN, schema)));
  expect(problems.filter(({ code }) => code === "gate_hole")).toEqual([]);
});
