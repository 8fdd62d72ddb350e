import * as fc from "fast-check";
import { expect, test } from "vitest";
import { isMet } from "../../../src/core/approvals/decision.ts";
import { compileBundle, policyOf } from "../../../src/core/policy/compile.ts";
import { diffBundles } from "../../../src/tooling/diff/diff.ts";
import { outcomeOf } from "../../../src/tooling/explain/outcome.ts";

const pick = fc.constantFrom;
const atom = fc.oneof(
  fc
    .tuple(pick("<", "<=", ">", ">=", "==", "!="), pick("0", "5.0"))
    .map(([op, n]) => `input.n ${op} ${n}`),
  pick('"b" in principal.roles', "input.flag", "has(input.n)", "input.n in [0, 7]", "true"),
);
const condition = fc.oneof(
  atom,
  fc
    .tuple(pick("", "!"), atom, pick("&&", "||"), atom)
    .map(([not, a, op, b]) => `${not}(${a} ${op} ${b})`),
);
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 3 });
const ids = maybe(pick(["x"], ["y"], ["x", "y"]));
const quorum = (roles: string[], count: number) => ({
  kind: "requires-approval",
  approvers: { roles, count },
});
const effect = pick(
  { deny: "no" },
  ...[
    ...[{ kind: "requires-approval" }, quorum(["a"], 1), quorum(["a"], 2), quorum(["a", "b"], 2)],
    ...[["p"], ["p.q"]].map((fields) => ({ kind: "redact", fields })),
  ].map((it) => ({ obligations: [it] })),
);
const KNOBS = {
  ...{ gate: maybe(condition), mode: pick("enforce", "enforce", "enforce", "observe") },
  ...{
    minimum: maybe(pick(0, 5)),
    inherits: pick([], ["b"]),
    defaultRoles: pick([], ["a"], ["b"]),
  },
  ...{ aIds: ids, aWhen: maybe(condition), bIds: ids, bWhen: maybe(condition) },
  ...{ firstIds: ids, firstWhen: maybe(condition), first: effect },
  ...{ secondIds: ids, secondWhen: maybe(condition), second: effect },
};

function bundleOf(knobs) {
  const on = (name: string) => ({
    action: "execute",
    resourceType: "tool",
    ids: knobs[`${name}Ids`],
    when: knobs[`${name}When`],
  });
  const inputSchema =
    knobs.minimum === undefined ? undefined : { properties: { n: { minimum: knobs.minimum } } };
  const tools = [
    { name: "x", effect: "read", authorize: knobs.gate, inputSchema },
    { name: "y", effect: "read" },
  ];
  return {
    version: 1,
    agents: { bot: { mode: knobs.mode, tools, authorizationPolicyId: "own" } },
    defaultRoles: knobs.defaultRoles,
    roles: {
      a: { inherits: knobs.inherits, permissions: [on("a")] },
      b: { permissions: [on("b")] },
    },
    restrictions: [{ id: "first", ...on("first"), ...knobs.first }],
    policies: { own: { restrictions: [{ id: "second", ...on("second"), ...knobs.second }] } },
  };
}

const TEST_CASES = [[], ["a"], ["b"], ["a", "b"]].flatMap((roles) =>
  ["x", "y"].flatMap((tool) =>
    [undefined, "text", -1, 0, 2, 5, 7, 9].flatMap((n) =>
      [undefined, true, false].map((flag) => ({
        principal: { id: "p", roles },
        call: { tool, input: JSON.parse(JSON.stringify({ n, flag })) },
      })),
    ),
  ),
);
const ANSWERS = [[], ["a"], ["a", "a"], ["b", "b"]].flatMap((roles) => {
  const others = roles.map((role) => ({ own: false, roles: [role] }));
  return [others, [...others, { own: true, roles: [] }]];
});

/** Everything that somebody can get: a run given these answers, or a field of a free call's output. */
function powersUnder(bundle): boolean[] {
  const policy = policyOf(compileBundle(bundle), 0);
  return TEST_CASES.flatMap((testCase) => {
    const it = outcomeOf(policy, testCase, 0);
    const runs = (answers) =>
      it.observed || it.is === "free" || (it.is === "asks" && isMet(it.needs, answers));
    const shows = (field) =>
      it.observed || (it.is === "free" && !it.redacts.some((cut) => field.startsWith(cut)));
    return [...ANSWERS.map(runs), ...["p.q", "p.r"].map(shows)];
  });
}

test("whatever the real policy newly lets through, diff lists as a widening", async () => {
  const edit = fc.oneof(
    ...Object.entries(KNOBS).map(([key, value]) => fc.record({ [key]: value })),
  );
  const seen = { widened: 0, cleared: 0 };
  await fc.assert(
    fc.property(
      fc.record(KNOBS),
      fc.array(edit, { minLength: 1, maxLength: 2 }),
      (knobs, edits) => {
        const [was, now] = [bundleOf(knobs), bundleOf(Object.assign({}, knobs, ...edits))];
        const [before, after] = [powersUnder(was), powersUnder(now)];
        const directions = diffBundles(was, now).map(({ direction }) => direction);
        if (after.some((can, index) => can && !before[index])) {
          seen.widened++;
          expect(directions[0]).toMatch(/widen/);
        }
        if (directions.length === 0) expect(after).toEqual(before);
        if (directions[0] === "narrows") seen.cleared++;
      },
    ),
    { seed: 6, numRuns: 400 },
  );
  expect(Math.min(seen.widened, seen.cleared)).toBeGreaterThan(40);
});
