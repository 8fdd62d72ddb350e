import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { countersign, folderWith } from "../../support/cli.ts";

const TEXT = readFileSync("countersign.yaml", "utf8");

test("the command lists widenings first, in words, and fails on them only on request", async () => {
  const edited = TEXT.replace("> 5000.0", "> 4000.0").replace("count: 2", "count: 1");
  const cwd = await folderWith({ "old.yaml": TEXT, "new.yaml": edited, "bad.yaml": "version: 2" });
  const diff = (...args: string[]) => countersign(["diff", "old.yaml", ...args], { cwd });
  const [plain, gated, same, bad] = await Promise.all([
    diff("new.yaml"),
    diff("new.yaml", "--fail-on-widening", "--json"),
    diff("old.yaml", "--fail-on-widening"),
    diff("bad.yaml"),
  ]);
  expect(plain.code).toBe(0);
  expect(plain.stdout).toMatch(
    /^Widens \(1\)\n {2}restriction large-refund no longer asks 2 other people/,
  );
  expect(plain.stdout).toContain("denies calls of tool refund_order in more cases\n    was  when");
  expect([gated.code, JSON.parse(gated.stdout).widens]).toEqual([1, true]);
  expect([same.code, same.stdout]).toEqual([0, "No change.\n"]);
  expect([bad.code, bad.stdout.split(":")[0]]).toEqual([1, "bad.yaml"]);
});
