// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are a bundle's variables
import { expect, test } from "vitest";
import { parse } from "yaml";
import { fillVariables } from "../../../src/tooling/variables.ts";
import { countersign, folderWith } from "../../support/cli.ts";

const BUNDLE = `version: 1 # \${NOT_A_VALUE}
agents:
  assistant:
    backend:
      url: \${BACKEND}/chat
      protocol: ai-sdk
      historyLimit: \${LIMIT}
    tools: [{ name: lookup, effect: read }]
defaultRoles: [member]
roles:
  member:
    permissions: [{ action: execute, resourceType: tool }]
`;

const files = {
  "countersign.yaml": BUNDLE,
  "countersign.test.yaml":
    "principals: {a: {}}\ncases: [{call: {tool: lookup}, expect: {a: free}}]\n",
  "staging.env": "\uFEFFBACKEND=https://staging.example\r\nexport LIMIT='1000' # bytes\r\n",
};

test.each([
  [["check"]],
  [["test"]],
  [["explain", "--tool", "lookup"]],
  [["diff", "countersign.yaml", "countersign.yaml"]],
])("%j fills variables when it is given some, and only then", async (args) => {
  const cwd = await folderWith(files);
  expect((await countersign([...args, "--env-file", "staging.env"], { cwd })).code).toBe(0);
  const env = { BACKEND: "https://shell.example", LIMIT: "1" };
  expect((await countersign(args, { cwd, env })).code).toBe(1);
});

test("--var wins over the file, and a problem keeps its line", async () => {
  const args = ["check", "--env-file", "staging.env", "--var", "LIMIT=a=b"];
  const { stdout } = await countersign(args, { cwd: await folderWith(files) });
  expect(stdout).toMatch(/^countersign.yaml:7:21: error: historyLimit must be a/);
});

test.each([
  [["--var", "LIMIT=1"], "countersign.yaml has no value for BACKEND (line 5)"],
  [["--var", "LIMIT"], "must be NAME=value"],
])("%j is refused, with the cause", async (args, cause) => {
  const { code, stderr } = await countersign(["check", ...args], { cwd: await folderWith(files) });
  expect([code, stderr]).toEqual([2, expect.stringContaining(cause)]);
});

const HOSTILE = 'x"\nmode: observe # $& ${A}';

test.each([
  ["a: ${A}\nb: 1", { a: HOSTILE, b: 1 }],
  ["a: |\n  one\n  ${A}\nb: 1", { a: `one\n${HOSTILE}\n`, b: 1 }],
  ["a:\n  c: ['one\n    ${A}', 2]\nb: 1", { a: { c: [`one ${HOSTILE}`, 2] }, b: 1 }],
  ['{"a": "${N}",\r\n"${A}": "$${A}"}', { a: "7", "${A}": "${A}" }],
  ["a: &it ${N}\nb: *it", { a: 7, b: 7 }],
])("a value stays one value in %j, and no line moves", (source, expected) => {
  const { text } = fillVariables(source, new Map(Object.entries({ A: HOSTILE, N: "7" })));
  expect(parse(text)).toEqual(expected);
  expect(text.split("\n")).toHaveLength(source.split("\n").length);
});
