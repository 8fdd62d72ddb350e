import { expect, test } from "vitest";
import { diffBundles } from "../../../src/tooling/diff/diff.ts";
import { readBundle } from "../../../src/tooling/lint/index.ts";

const ON_TOOLS = { action: "execute", resourceType: "tool" };

function bundleOf({ fact = {}, pay = {}, source = {}, agent = {}, agents = {}, ...rest }) {
  const facts = { order: { from: ["lookup"], where: "result.output.id == input.id", ...fact } };
  const tools = [
    { name: "lookup", effect: "read", ...source },
    { name: "pay", effect: "external-write", facts, ...pay },
  ];
  const roles = { clerk: { permissions: [ON_TOOLS] } };
  return { version: 1, agents: { a: { tools, ...agent }, ...agents }, roles, ...rest };
}

function problemsOf(parts) {
  const { problems } = readBundle(JSON.stringify(bundleOf(parts)));
  return problems.map(({ severity, code, message }) => `${severity} ${code}: ${message}`);
}

const SOUND = "!has(facts.order) || facts.order.total > 10.0";
const other = { b: { tools: [{ name: "find", effect: "read" }] } };
const router = { type: "mcp-router", mcp: [{ name: "s", url: "https://mcp.example/mcp" }] };
const many = Object.fromEntries(
  Array.from({ length: 17 }, (_, n) => [`f${n}`, { from: "lookup" }]),
);

test.for([
  { pay: { authorize: SOUND }, fact: { maxAge: "10m" } },
  { pay: { authorize: '!("order" in facts) || facts["order"].total > facts.limit' } },
  { fact: { from: "find" }, agent: { delegates: ["b"] }, agents: other },
  { agent: { ...router, approvals: "inbox" } },
])("%j has no problem", (parts) => {
  expect(problemsOf(parts)).toEqual([]);
});

test.for([
  [
    { fact: { from: ["lokup"] } },
    'error unknown_tool: the agent "a" has no tool "lokup"; did you mean "lookup"?',
  ],
  [
    { fact: { from: "find" }, agents: other },
    'error unknown_tool: the agent "a" has no tool "find"',
  ],
  [{ fact: { from: [] } }, "must not be an empty list"],
  [{ fact: { maxAge: 10 } }, "must be a duration"],
  [{ fact: { where: "principal.id == input.id" } }, "error invalid_condition"],
  [
    { fact: { where: "result.outptu.id == input.id" } },
    'has no field "outptu"; did you mean "output"?',
  ],
  [{ source: { runsAt: "provider" } }, "its results are not seen"],
  [{ pay: { runsAt: "client" } }, "so it cannot have facts"],
  [{ agent: router }, "unless it has approvals: inbox"],
  [{ pay: { facts: many } }, "a limit of 16 facts"],
  [
    { pay: { authorize: "facts.order.total > 10.0" } },
    "warning optional_field: facts.order may be absent",
  ],
  [{ pay: { summary: "facts.order.title" } }, "warning optional_field"],
  [
    {
      restrictions: [
        { id: "r", ...ON_TOOLS, ids: ["pay"], when: "facts.order.frozen", deny: "No." },
      ],
    },
    "test has(facts.order) first",
  ],
  [
    { pay: { authorize: "has(facts.ordr) && facts.ordr.frozen" } },
    'warning unknown_fact: no fact "ordr"',
  ],
])("%j is reported", ([parts, problem]) => {
  expect(problemsOf(parts)).toEqual([expect.stringContaining(problem)]);
});

const asking = (approvers) => ({
  id: "r",
  ...ON_TOOLS,
  ids: ["pay"],
  obligations: [{ kind: "requires-approval", approvers }],
});
const granting = (when) => ({
  clerk: {
    permissions: [
      { ...ON_TOOLS, ids: ["lookup"] },
      { ...ON_TOOLS, ids: ["pay"], when },
    ],
  },
});
const IF_ORDER = (value, otherwise) => `has(facts.order) ? facts.order.${value} : ${otherwise}`;

test.for([
  [true, { pay: { authorize: SOUND } }],
  [true, { pay: { authorize: "!has(facts.order)" } }],
  [true, { pay: { authorize: `input.rush == true && (${IF_ORDER("frozen", true)})` } }],
  [true, { roles: granting("has(facts.order) && facts.order.mine") }],
  [
    true,
    {
      totals: { t: { tools: ["pay"], sum: IF_ORDER("total", "9.0"), per: "tenant", window: "1h" } },
    },
  ],
  [true, { restrictions: [asking({ principals: IF_ORDER("owners", '["x"]') })] }],
  [false, { pay: { authorize: "input.rush == true || (has(facts.order) && facts.order.frozen)" } }],
  [false, { roles: granting("!has(facts.order) || !facts.order.frozen") }],
  [false, { pay: { authorize: true } }],
])("an untrusted fact can free a call: %s, in %j", ([canFree, parts]) => {
  const warns = (untrusted) =>
    problemsOf({ ...parts, source: { untrusted } }).some((it) =>
      it.startsWith("warning untrusted_fact"),
    );
  expect([warns(true), warns(false)]).toEqual([canFree, false]);
});

test("a hole search that runs out of its budget says so, and one that ends says nothing", () => {
  const codesOf = (authorize) => problemsOf({ pay: { authorize } }).map((it) => it.split(":")[0]);
  const sum = [..."abcdefghijkl"].map((name, n) => `facts.${name} * ${n + 2}.0`).join(" + ");
  expect(codesOf(`input.amount > 5.0 || ${sum} != 0.123`)).toEqual([
    "warning hole_search_incomplete",
  ]);
  expect(codesOf("input.amount > 5.0 || input.amount < 0.0")).toEqual([]);
});

test.for([
  [{ fact: { from: ["lookup", "pay"] } }, "takes facts.order from other results"],
  [{ fact: { maxAge: "1h" } }, "takes facts.order from other results"],
  [{ fact: { where: undefined } }, "takes facts.order from other results"],
  [{ pay: { facts: undefined } }, "so its backend may submit it"],
  [{ fact: { from: "lookup", where: "input.id==result.output.id" } }, undefined],
])("diff says of %j: %s", ([parts, said]) => {
  const changes = said ? [{ direction: "may_widen", message: expect.stringContaining(said) }] : [];
  expect(diffBundles(bundleOf({}), bundleOf(parts))).toMatchObject(changes);
});
