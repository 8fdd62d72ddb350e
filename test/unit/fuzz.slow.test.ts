// FUZZ_RUNS=50000 FUZZ_SEED=2 npx vitest run --project unit test/unit/fuzz --testTimeout 0
// Valid input is damaged at random. Whatever comes of it is read or refused, and never breaks the reader.
import { readFileSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { createPolicy } from "countersign";
import { toSql } from "countersign/scope";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { ADAPTERS } from "../../src/core/adapters/index.ts";
import { readTenantPolicy } from "../../src/core/bundle/tenant-policy.ts";
import { compileCondition, compilePartial, parseCondition } from "../../src/core/cel/index.ts";
import { compileBundle } from "../../src/core/policy/compile.ts";
import { CountersignError } from "../../src/core/protocol/errors.ts";
import { readBundle } from "../../src/tooling/lint/index.ts";
import { readPolicyTest } from "../../src/tooling/test/read.ts";

const RUNS = Number(process.env.FUZZ_RUNS ?? 400);
const SEED = Number(process.env.FUZZ_SEED ?? 1);

const DEBRIS = [
  ...`()[]{}"'\`\\!?:.,*&|<>=-+#%@~ \t\n\r\0\u2028\uFEFF😀`,
  ...["\ud800", "1e999", "9007199254740993", "-0", "0x", "1u", "null", "true", "[]", "{}", '""'],
  ...["__proto__", "constructor", "&a ", "*a", "<<: ", "- ", "? ", "|\n", "---\n", "//", "/*"],
];

/** A sample with a few stretches replaced by debris, or by another stretch of itself. */
function damaged(samples: string[]) {
  const edit = fc.tuple(
    fc.noBias(fc.nat()),
    fc.nat(8),
    fc.oneof(fc.constantFrom("", ...DEBRIS), fc.noBias(fc.nat())),
  );
  return fc
    .tuple(fc.constantFrom(...samples), fc.array(edit, { maxLength: 3 }))
    .map(([sample, edits]) =>
      edits.reduce((text, [place, length, filling]) => {
        const at = place % (text.length + 1);
        const from = typeof filling === "number" && filling % (text.length + 1);
        const piece = from === false ? filling : text.slice(from, from + 12);
        return text.slice(0, at) + piece + text.slice(at + length);
      }, sample),
    );
}

/** `tryOne` says whether its input was accepted. Both must happen, or the fuzz is too mild or too wild. */
async function fuzz(inputs, tryOne, runs = RUNS) {
  const seen = new Set();
  const property = fc.asyncProperty(inputs, async (input) => void seen.add(await tryOne(input)));
  await fc.assert(property, { seed: SEED, numRuns: runs });
  expect([...seen].toSorted()).toEqual([false, true]);
}

const CONDITIONS = [
  "!(input.amount >= 0.0 && input.amount <= 10.0)",
  'input.to.endsWith("@example.com") || input.to.matches(r"^(a|b)+[0-9]{2,}$")',
  "input.lines.filter(l, has(l.price)).map(l, l.price * 2.0).exists_one(p, p in [1, 2u, 3.0])",
  'timestamp(input.at) + duration("1h30m") > timestamp("2030-01-01T00:00:00Z") ? {"a": 1}["a"] == int("1") : size(input.to) % 2 == 0',
];

test("a condition", () => {
  const input = {
    amount: 5,
    to: "a@example.com",
    at: "2030-01-01T00:00:00Z",
    lines: [{ price: 1 }, {}],
  };
  return fuzz(damaged(CONDITIONS), (text) => {
    const parsed = parseCondition(text, ["input"]);
    for (const { offset } of parsed.problems ?? []) expect(offset).toBeLessThanOrEqual(text.length);
    if (!parsed.ok) return false;
    const result = compileCondition(parsed.expr).test({ input });
    expect(result.message ?? "").not.toContain("other than JSON");
    const { canBeTrue, canBeFalse, canFail } = compilePartial(parsed.expr, ["input"])({});
    expect(result === true ? canBeTrue : result === false ? canBeFalse : canFail).toBe(true);
    return true;
  });
});

test("a row filter, whose SQL must pick what `can` allows", async () => {
  const rows = [
    { id: "a", owner: "ann", level: 1, tags: ["x"] },
    { id: "b", owner: "o'%_\\", level: 3, tags: [] },
    { id: "c", owner: null, level: null, tags: null },
  ];
  using db = new DatabaseSync(":memory:");
  db.exec("CREATE TABLE notes (tenant_id, id, owner, level, tags)");
  for (const { id, owner, level, tags } of rows) {
    db.prepare("INSERT INTO notes VALUES ('t', ?, ?, ?, ?)").run(
      id,
      owner,
      level,
      tags && JSON.stringify(tags),
    );
  }
  const samples = [
    'resource.owner == principal.id || !(resource.level <= 2.5 || resource.owner.startsWith("o\'%"))',
    '"x" in resource.tags ? has(resource.level) : resource.owner in ["ann", "bob", "o\'%_\\\\"]',
  ];
  const context = { tenantId: "t", principalId: "ann", roleIds: ["reader"] };
  await fuzz(damaged(samples), async (when) => {
    const bundle = JSON.stringify({
      version: 1,
      resourceTypes: { note: { attributes: { owner: "string", level: "number", tags: "list" } } },
      roles: { reader: { permissions: [{ action: "read", resourceType: "note", when }] } },
    });
    if (!readBundle(bundle).ok) return false;
    const policy = createPolicy(bundle, { audit() {} });
    const { text, params } = toSql(await policy.scope(context, "note"), "sqlite");
    const picked = db.prepare(`SELECT id FROM notes WHERE ${text}`).all(...params);
    for (const { id, ...attributes } of rows) {
      const { allow } = await policy.can(context, "read", {
        type: "note",
        tenantId: "t",
        id,
        attributes,
      });
      expect(picked.some((row) => row.id === id)).toBe(allow);
    }
    return true;
  });
});

const YAML = readFileSync("countersign.yaml", "utf8").replace(/ *#.*/g, "");
const { bundle: BUNDLE } = readBundle(YAML);

test.each([
  ["a bundle", [YAML, JSON.stringify(BUNDLE)], readBundle],
  [
    "a tenant's policy",
    [YAML.slice(YAML.indexOf("\nrestrictions:"))],
    (text) => readTenantPolicy(text, BUNDLE),
  ],
  ["a test table", [readFileSync("countersign.test.yaml", "utf8")], readPolicyTest],
])("%s", (_, samples, read) =>
  fuzz(
    damaged(samples),
    (text) => {
      const result = read(text);
      if (result.bundle) compileBundle(result.bundle);
      if (!result.ok) expect(result.problems).not.toEqual([]);
      for (const { line, column } of result.problems ?? [])
        expect(Math.min(line, column)).toBeGreaterThan(0);
      return result.ok;
    },
    RUNS / 4,
  ),
);

const call = { toolCallId: "c" };
const STREAMS = {
  frames: [
    { type: "text", text: "Hi", iteration: 1 },
    { type: "tool_call", ...call, tool: "t", input: { n: 1 } },
    { type: "tool_result", ...call, output: [1] },
    { type: "done" },
  ],
  "ai-sdk": [
    { type: "text-delta", id: "0", delta: "Hi" },
    { type: "tool-input-available", ...call, toolName: "t", input: { n: 1 } },
    { type: "tool-output-available", ...call, output: [1], preliminary: true },
    { type: "tool-output-error", ...call, errorText: "no" },
    { type: "finish" },
  ],
  "ag-ui": [
    { type: "TEXT_MESSAGE_CHUNK", messageId: "m", delta: "Hi" },
    { type: "TOOL_CALL_START", ...call, toolCallName: "t" },
    { type: "TOOL_CALL_ARGS", ...call, delta: '{"n":1}' },
    { type: "TOOL_CALL_END", ...call },
    { type: "TOOL_CALL_RESULT", ...call, messageId: "r", content: "[1]" },
    { type: "MESSAGES_SNAPSHOT", messages: [{ id: "r", role: "tool", ...call, content: "[1]" }] },
    { type: "RUN_FINISHED", threadId: "t", runId: "r" },
  ],
};

test.each(Object.entries(STREAMS))("a backend's stream of %s", (protocol, events) => {
  const streams = damaged([events.map((event) => JSON.stringify(event)).join("\n")]);
  return fuzz(fc.tuple(streams, fc.boolean()), ([text, verbatim]) => {
    const reader = ADAPTERS[protocol].replyReader(verbatim, {
      threadId: "t",
      message: "",
      messages: [],
    });
    try {
      for (const data of text.split("\n")) reader.read(data);
      return true;
    } catch (error) {
      if (error instanceof CountersignError) return false;
      throw error;
    }
  });
});
