import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../../../scripts/lib/wrangler.ts";
import { completeManifest } from "../../../src/cli/init/manifest.ts";
import { readBundle } from "../../../src/tooling/lint/index.ts";
import { countersign, folderWith } from "../../support/cli.ts";

const read = (folder: string, path: string) => readFileSync(join(folder, path), "utf8");

test("init writes a project whose bundle passes the check and whose secrets are blank", async () => {
  const cwd = await folderWith();
  const { code, stdout } = await countersign(["init"], { cwd });
  expect(code).toBe(0);
  expect(stdout).toContain("npx countersign dev");
  expect(stdout).toContain("npx countersign publish");
  expect(readBundle(read(cwd, "countersign.yaml")).ok).toBe(true);
  expect(read(cwd, ".dev.vars.example")).not.toMatch(/^\w+=./m);
  expect(read(cwd, ".gitignore")).toContain(".dev.vars\n");
  const manifest = JSON.parse(read(cwd, "package.json"));
  expect(manifest.allowScripts).toEqual({ esbuild: true, workerd: true });
  expect(resolve(cwd, manifest.dependencies.countersign.replace(/^file:/, ""))).toBe(ROOT);
});

test("a user's Worker is configured as the one that is tested", () => {
  const settingsIn = (path: string) =>
    read(ROOT, path)
      .split("\n")
      .filter((line) => !/^(#|main =|directory =|$)/.test(line));
  expect(settingsIn("templates/wrangler.toml")).toEqual(settingsIn("wrangler.toml"));
});

test("a second run keeps every edit, and adds only a migration that is missing", async () => {
  const cwd = await folderWith();
  await countersign(["init"], { cwd });
  const migration = `migrations/${readdirSync(join(cwd, "migrations")).at(-1)}`;
  rmSync(join(cwd, migration));
  writeFileSync(join(cwd, "countersign.yaml"), "mine");

  const { changes, nextSteps } = JSON.parse(
    (await countersign(["init", "--json"], { cwd })).stdout,
  );
  expect(changes.filter(({ action }) => action !== "kept")).toEqual([
    { path: migration, action: "created" },
  ]);
  expect(nextSteps[0]).toContain("migrations apply");
  expect(read(cwd, "countersign.yaml")).toBe("mine");
});

test("package.json keeps its tabs, line ends, BOM, choices and source of countersign", () => {
  const before =
    '\uFEFF{\r\n\t"devDependencies": {\r\n\t\t"countersign": "git+https://example.com/c.git"\r\n\t},\r\n\t"allowScripts": {\r\n\t\t"esbuild": false\r\n\t},\r\n\t"files": ["a", "b"]\r\n}';
  const { text, added } = completeManifest(before, "file:other.tgz");
  expect(added).toEqual(["devDependencies.wrangler", "allowScripts.workerd"]);
  expect(text.replace(/,\r\n\t\t"(wrangler": "[^"]+"|workerd": true)/g, "")).toBe(before);
});

test.each(["{}", '{"name":"a"}', '{\n    "dependencies": {}\n}\n'])("%j is completed", (before) => {
  expect(JSON.parse(completeManifest(before, "file:c.tgz").text)).toMatchObject({
    dependencies: { countersign: "file:c.tgz" },
    allowScripts: { workerd: true },
  });
});

test("a broken package.json stops init before it writes anything", async () => {
  const cwd = await folderWith({ "package.json": '{\n"name": "a",,\n}' });
  const { code, stderr } = await countersign(["init"], { cwd });
  expect([code, stderr]).toEqual([
    2,
    "error: package.json is not a valid JSON object, at line 2\n",
  ]);
  expect(readdirSync(cwd)).toEqual(["package.json"]);
});

test("init warns of another Worker's config and migrations, and adds to .gitignore", async () => {
  const cwd = await folderWith({
    "wrangler.jsonc": "{}",
    "migrations/0001_orders.sql": "",
    ".gitignore": "/node_modules/\r\ndist",
  });
  const { stdout } = await countersign(["init"], { cwd });
  expect(stdout).toContain("wrangler.jsonc describes another Worker");
  expect(stdout).toContain("migrations/0001_orders.sql is not Countersign's");
  expect(read(cwd, ".gitignore")).toBe("/node_modules/\r\ndist\r\n.wrangler\r\n.dev.vars\r\n");
});
