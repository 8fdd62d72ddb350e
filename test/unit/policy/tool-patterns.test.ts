import * as fc from "fast-check";
import { expect, test } from "vitest";
import { evaluateCall } from "../../../src/core/approvals/evaluate.ts";
import { findTool } from "../../../src/core/policy/agent.ts";
import { fitsPattern, nameFittingBoth } from "../../../src/core/policy/tool-pattern.ts";
import { diffBundles } from "../../../src/tooling/diff/diff.ts";
import { readBundle } from "../../../src/tooling/lint/index.ts";
import { agentOf, bundleFrom, policyFrom, problemsIn, userWith } from "./fixtures.ts";

const entry = (name, match?, more = {}) => ({ name, match, effect: "external-write", ...more });
const TOOLS = [
  entry("mcp", "mcp__*"),
  entry("github", "mcp__github__*"),
  entry("mcp__github__read"),
];
const onTools = (rest) => ({ action: "execute", resourceType: "tool", ...rest });

const bundleWith = (tools, rest = {}) => ({
  version: 1,
  agents: { a: { tools } },
  roles: { user: { permissions: [onTools({})] } },
  ...rest,
});

test("an exact name wins, and then the longest pattern", () => {
  const agent = agentOf(policyFrom(bundleWith(TOOLS)));
  const names = [
    "mcp__github__read",
    "mcp__github__push",
    "mcp__jira__push",
    "push",
    `mcp__${"x".repeat(256)}`,
  ];
  expect(names.map((name) => findTool(agent, name)?.id)).toEqual([
    "mcp__github__read",
    "github",
    "mcp",
    undefined,
    undefined,
  ]);
});

test("ids, resource.id, totals and pauses mean the entry, and tool.name the real name", () => {
  const when = 'resource.id == "github" && tool.name.endsWith("delete")';
  const source = bundleWith(TOOLS, {
    restrictions: [onTools({ id: "no", ids: ["github"], when, deny: "No." })],
    totals: { pushes: { tools: ["github"], sum: 1, per: "tenant", window: "1h" } },
  });
  expect(readBundle(JSON.stringify(source)).problems).toEqual([]);
  const evaluate = (tool, pauses = []) =>
    evaluateCall(
      { policy: policyFrom(source), context: userWith("user"), pauses },
      { agent: "a", tool, input: {}, discovered: true, grants: [], approvals: [] },
      { now: 0, totals: () => ({}) },
    );
  expect(evaluate("mcp__github__delete")).toMatchObject({ is: "refused", ruleId: "no" });
  expect(evaluate("mcp__jira__delete")).toMatchObject({ is: "permitted", charges: [] });
  expect(evaluate("mcp__github__push")).toMatchObject({
    toolId: "github",
    charges: [{ total: "pushes" }],
  });
  expect(evaluate("mcp__github__push", [{ reason: "stop", tool: "github" }]).denial.code).toBe(
    "paused",
  );
});

test.for([
  [["get_*", "*_all"], ['"get__all" fits both']],
  [["get_*", "set_*"], []],
  [["get_*", "get_a*"], []],
  [["get"], ['must have a "*"']],
])("the check of the patterns %j says %j", ([patterns, messages]) => {
  const problems = problemsIn(bundleWith(patterns.map((match, n) => entry(`t${n}`, match))));
  expect(problems.map(({ message }) => message)).toEqual(
    messages.map((it) => expect.stringContaining(it)),
  );
});

test("patterns agree with regular expressions, and no tie is missed", async () => {
  const textOf = (...letters) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 5 });
  const pattern = textOf("a", "b", "*").filter((it) => it.includes("*"));
  const property = fc.property(pattern, pattern, textOf("a", "b"), (one, other, name) => {
    expect(fitsPattern(one, name)).toBe(new RegExp(`^${one.replaceAll("*", ".*")}$`).test(name));
    const fitsBoth = (it) => fitsPattern(one, it) && fitsPattern(other, it);
    const example = nameFittingBoth(one, other);
    expect(example === undefined ? !fitsBoth(name) : fitsBoth(example)).toBe(true);
  });
  await fc.assert(property, { seed: 15, numRuns: 3000 });
});

test("removing a gated entry may widen, since its calls fall to a pattern", () => {
  const gated = [entry("mcp", "mcp__*"), entry("mcp__pay", undefined, { authorize: true })];
  const changes = diffBundles(bundleFrom(bundleWith(gated)), bundleFrom(bundleWith([gated[0]])));
  expect(changes).toMatchObject([{ direction: "may_widen", subject: "tool a/mcp__pay" }]);
});
