import { existsSync, globSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ROOT } from "../../../scripts/lib/wrangler.ts";
import { compileBundle, policyOf } from "../../../src/core/policy/compile.ts";
import { readBundle } from "../../../src/tooling/lint/index.ts";
import { checkPolicyTest } from "../../../src/tooling/test/check.ts";
import { Coverage } from "../../../src/tooling/test/coverage.ts";
import { readPolicyTest } from "../../../src/tooling/test/read.ts";
import { runPolicyTest } from "../../../src/tooling/test/run.ts";
import { countersign, folderWith } from "../../support/cli.ts";

const SHOP = readFileSync("countersign.yaml", "utf8");
const FILES = readFileSync("examples/retrieval/policy.yaml", "utf8");
const tableOf = (line: string, head = "") =>
  `principals: { sam: { roles: [support] } }\ncases:\n  - ${line}\n${head}`;
const refund = (amount: number, expected: string) =>
  `{ call: { tool: refund_order, input: { orderId: A1, amount: ${amount} } }, expect: ${expected} }`;
const rows = (expected: string, attributes = "collection: handbook, owner: hr") =>
  `principals: { ann: {} }\ncases:\n  - scope: { resourceType: chunk }\n    rows: [{ id: a, attributes: { ${attributes} } }, { id: b }]\n    expect: ${expected}\n`;

function run(text: string, bundleText = SHOP) {
  const { bundle } = readBundle(bundleText);
  const policy = policyOf(compileBundle(bundle), 0);
  const read = readPolicyTest(text);
  const problems = read.ok ? checkPolicyTest(policy, read) : read.problems;
  if (problems.length > 0) return { problems };
  const coverage = new Coverage(bundle);
  const result = runPolicyTest(policy, read, coverage, 0);
  return { ...result, unreached: coverage.unreached.map(({ name }) => name) };
}

test("every bundle of the repository has a table, which passes and reaches every rule", async () => {
  const bundles = globSync(["*.yaml", "{examples,templates,.ci}/**/*.yaml", ".ci/*/*.yaml"]).filter(
    (path) => /^version: 1$/m.test(readFileSync(path, "utf8")),
  );
  expect(bundles).toEqual(
    expect.arrayContaining(["countersign.yaml", "templates/countersign.yaml"]),
  );
  const tables = bundles.map((path) => path.replace(/yaml$/, "test.yaml"));
  expect(tables.filter((path) => !existsSync(path))).toEqual([]);
  const { code, stdout } = await countersign(["test", "--fail-unreached", ...tables], {
    cwd: ROOT,
  });
  expect(stdout).toMatch(/^\d+ passed, 0 failed\. Every rule was reached\.\n$/);
  expect(code).toBe(0);
});

test("a failure is located and worded, and exits 1, in a file as Windows saves it", async () => {
  const table = `\uFEFF${tableOf(refund(240, "{ sam: free }")).replaceAll("\n", "\r\n")}`;
  const cwd = await folderWith({ "countersign.yaml": SHOP, "countersign.test.yaml": table });
  const { code, stdout } = await countersign(["test"], { cwd });
  expect(code).toBe(1);
  expect(stdout).toMatch(/^countersign\.test\.yaml:3:\d+: failed: refund_order .*, for sam\n/);
  expect(stdout).toContain("  expected  free\n  got       asks\n  It waits for the requester");
  expect(stdout).toMatch(/\ncountersign\.yaml:\d+:\d+: not reached: restriction refund-ceiling\n/);
});

test("unreached rules fail the run only on request, and tables share their bundle's", async () => {
  const head = "bundle: ../shop.yaml";
  const cwd = await folderWith({
    "shop.yaml": SHOP,
    "t/a.yaml": tableOf(refund(6000, "{ sam: denied }"), head),
    "t/b.yaml": tableOf(refund(2000, "{ sam: asks }"), head),
  });
  const args = ["test", "t/a.yaml", "t/b.yaml", "--json"];
  const { code, stdout } = await countersign(args, { cwd });
  expect(code).toBe(0);
  const names = JSON.parse(stdout).unreached.map(({ rule }) => rule);
  expect(names.filter((it) => it.startsWith("restriction"))).toEqual(["restriction hide-card"]);
  expect((await countersign([...args, "--fail-unreached"], { cwd })).code).toBe(1);
});

test("a table with no case exits 1, and its problem names the file", async () => {
  const cwd = await folderWith({ "countersign.test.yaml": "principals: { a: {} }\ncases: []\n" });
  const { code, stdout } = await countersign(["test", "--json"], { cwd });
  expect(code).toBe(1);
  expect(JSON.parse(stdout).problems).toMatchObject([
    { file: "countersign.test.yaml", line: 2, message: expect.stringContaining("no case") },
  ]);
});

test.each([
  [refund(5, "{}"), "denied or hidden, as it is not listed", "free"],
  [refund(6000, "{ sam: hidden }"), "hidden", "denied"],
  [
    refund(6000, "{ sam: { is: denied, by: other } }"),
    "denied, by: [other]",
    "denied, by: [refund-ceiling]",
  ],
  [
    refund(2000, "{ sam: { is: asks, approvers: [] } }"),
    "asks, approvers: []",
    "asks, approvers: [2 of [manager]]",
  ],
  [refund(5, "{ sam: { is: free, code: restricted } }"), "free, code: restricted", "free"],
])("%s fails", (line, expected, got) => {
  expect(run(tableOf(line)).failures).toMatchObject([{ expected, got }]);
});

test("a denial that observe mode would not enforce passes only if the table says so", () => {
  const observed = SHOP.replace("    backend:", "    mode: observe\n    backend:");
  const line = refund(6000, "{ sam: denied }");
  expect(run(tableOf(line), observed).failures[0].got).toContain("not enforced");
  expect(run(tableOf(line, "observing: [assistant]"), observed).failures).toEqual([]);
});

test("a rule is not reached by a case in which it is false, or overruled", () => {
  expect(run(tableOf(refund(5, "{ sam: free }"))).unreached).toContain(
    "gate of assistant/refund_order",
  );
  expect(run(tableOf(refund(6000, "{}"))).unreached).toContain("restriction large-refund");
});

test("rows that leak, are missing or lose other fields are named", () => {
  const failure = (expected: string) => run(rows(expected), FILES).failures[0];
  expect(failure("{ ann: [b] }").notes).toEqual(["Visible, and should not be: a", "Missing: b"]);
  expect(failure("{}").got).toBe("rows: [a]");
  expect(failure("{ ann: { rows: [a], redacts: {} } }").got).toContain("[readers] from a");
  expect(failure("{ ann: [a] }")).toBeUndefined();
});

test.each([
  ["", "the document", SHOP],
  ["principals: { a: {} }", "cases is missing", SHOP],
  [tableOf(refund(5, "{ sam: ask }")), 'did you mean "asks"?', SHOP],
  [tableOf(refund(5, "{ sem: free }")), 'no principal "sem"; did you mean "sam"?', SHOP],
  [
    tableOf(refund(5, "{ sam: free }")).replace("support", "suport"),
    'did you mean "support"?',
    SHOP,
  ],
  [tableOf("{ call: { tool: refund_ordr }, expect: {} }"), 'did you mean "refund_order"?', SHOP],
  [
    tableOf("{ call: { tool: send_mail }, histroy: {}, expect: {} }"),
    'did you mean "history"?',
    SHOP,
  ],
  [
    tableOf("{ call: { tool: send_mail }, totals: { spent: 1 }, expect: {} }"),
    'no total "spent"',
    SHOP,
  ],
  [tableOf("{ call: { tool: send_mail } }"), "expect is missing", SHOP],
  [tableOf("{ call: {}, expect: {} }"), "either a tool", SHOP],
  [rows("{ ann: [c] }"), 'no row "c"', FILES],
  [rows("{}", "ownr: ann"), 'did you mean "owner"?', FILES],
  [rows("{}", "sensitivity: high"), "must be a number", FILES],
])("mistake %# is a problem, and nothing is tested", (text, message, bundle) => {
  expect(run(text, bundle).problems).toMatchObject([{ message: expect.stringContaining(message) }]);
});
