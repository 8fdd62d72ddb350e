import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../../../scripts/lib/wrangler.ts";
import { readBundle } from "../../../src/tooling/lint/index.ts";
import { countersign, folderWith } from "../../support/cli.ts";

const BUNDLE = `version: 1
agents:
  assistant:
    tools:
      - { name: erase, effect: destructive }
defaultRoles: [membr]
roles:
  member:
    permissions: [{ action: execute, resourceType: tool }]
`;

const read = (path: string) => readFileSync(join(ROOT, path), "utf8");

test("an error exits 1, and the manual shows what is printed", async () => {
  const cwd = await folderWith({ "countersign.yaml": BUNDLE });
  const { code, stdout } = await countersign(["check"], { cwd });
  expect(code).toBe(1);
  expect(stdout).toContain("countersign.yaml has 1 error and 1 warning.");
  expect(read("docs/reference/cli.md")).toContain(stdout);
});

test("warnings alone exit 0, also in a file that PowerShell wrote", async () => {
  const text = `\uFEFF${BUNDLE.replace("membr", "member").replaceAll("\n", "\r\n")}`;
  const cwd = await folderWith({ "my policy.yaml": Buffer.from(text, "utf16le") });
  const { code, stdout } = await countersign(["check", "my policy.yaml", "--json"], { cwd });
  expect(code).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({
    problems: [{ severity: "warning", code: "ungated_destructive", line: 5, column: 32 }],
  });
});

test("every bundle in the repository has no error and no warning", () => {
  const files = globSync(["*.yaml", "{templates,examples,.ci/authzen}/**/*.yaml"], {
    cwd: ROOT,
    exclude: (path) => path.includes("node_modules"),
  }).filter((file) => /^roles:/m.test(read(file)));
  expect(files).toEqual(expect.arrayContaining(["countersign.yaml", "templates/countersign.yaml"]));
  for (const file of files) expect(readBundle(read(file)).problems, file).toEqual([]);
});

test("the reference lists exactly the codes that the source reports", () => {
  const sources = ["src/core/bundle/**/*.ts", "src/tooling/lint/**/*.ts"];
  const source = globSync(sources, { cwd: ROOT }).map(read).join("");
  const reported = Array.from(
    source.matchAll(/"([a-z]+(?:_[a-z]+)+|syntax|encoding)"/g),
    ([, code]) => code,
  );
  // These are put together from the kind of name.
  const kinds = ["role", "agent", "tool", "policy", "resource_type", "value"];
  // Names that belong to zod, to CEL and to frames.
  const foreign = [
    "unrecognized_keys",
    "invalid_key",
    "invalid_type",
    "too_small",
    "exists_one",
    "tool_authorization",
  ];
  const codes = new Set([...reported, ...kinds.map((kind) => `unknown_${kind}`)]);
  for (const name of [...foreign, ...kinds]) codes.delete(name);

  const listed = Array.from(
    read("docs/reference/cli.md")
      .split("## Problem codes")[1]
      .matchAll(/^\| `(\w+)` \|/gm),
    ([, code]) => code,
  );
  expect(listed.toSorted()).toEqual([...codes].toSorted());
});
