import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { countersign, folderWith } from "../../support/cli.ts";

function yamlBlocksOf(guide: string): string[] {
  const page = readFileSync(`docs/guides/${guide}.md`, "utf8");
  return Array.from(page.matchAll(/^```yaml\n(.*?)^```$/gms), ([, text]) => text);
}

test("the policy guide's bundle passes its own tests, and they reach every rule", async () => {
  const [bundle, tests] = yamlBlocksOf("policy");
  const cwd = await folderWith({ "countersign.yaml": bundle, "countersign.test.yaml": tests });
  const { code, stdout } = await countersign(["test", "--fail-unreached", "--json"], { cwd });
  expect(JSON.parse(stdout)).toMatchObject({ ok: true, failures: [], unreached: [] });
  expect(code).toBe(0);
});

test.for(["policy", "rows", "model-proxy", "mcp"])(
  "the bundle in the guide %s has no problem",
  async (guide) => {
    const cwd = await folderWith({ "countersign.yaml": yamlBlocksOf(guide)[0] });
    const { stdout } = await countersign(["check", "--json"], { cwd });
    expect(JSON.parse(stdout)).toEqual({ problems: [] });
  },
);
