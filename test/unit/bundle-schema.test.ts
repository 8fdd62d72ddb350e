import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Validator } from "@cfworker/json-schema";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { ROOT } from "../../scripts/lib/wrangler.ts";
import { bundleJsonSchema } from "../../scripts/schemas/bundle.ts";

const read = (path: string) => readFileSync(join(ROOT, path), "utf8");
const shipped = JSON.parse(read("schemas/bundle.json"));
const errorsIn = (bundle: unknown) =>
  new Validator(structuredClone(shipped), "7").validate(bundle).errors;

const BUNDLES = execFileSync("git", ["ls-files", "*.yaml"], { cwd: ROOT, encoding: "utf8" })
  .split("\n")
  .filter((path) => path && /^(agents|roles):/m.test(read(path)) && /^version:/m.test(read(path)));

test("the shipped schema is fresh; if not, run `npm run schemas`", () => {
  expect(shipped).toEqual(bundleJsonSchema());
});

test("the repository's bundles fit it", () => {
  expect(BUNDLES).toContain("countersign.yaml");
  for (const path of BUNDLES)
    expect(errorsIn(parse(read(path), { merge: true })), path).toEqual([]);
});

test.each([
  ["an unknown key", { tool: [] }],
  ["a tool with no effect", { tools: [{ name: "a" }] }],
  ["a misspelt effect", { tools: [{ name: "a", effect: "write" }] }],
  ["a schema that is text", { tools: [{ name: "a", effect: "read", inputSchema: "object" }] }],
  ["a duration with no unit", { authorizeTimeout: "300" }],
  ["a secret that a bundle may not name", { attach: { secret: "ADMIN_TOKEN" } }],
])("an editor underlines %s", (_mistake, agent) => {
  expect(errorsIn({ version: 1, agents: { assistant: {} } })).toEqual([]);
  expect(errorsIn({ version: 1, agents: { assistant: agent } })).not.toEqual([]);
});

test("keys that share a zod schema each have their own description", () => {
  const agent = shipped.properties.agents.additionalProperties.properties;
  expect(agent.authorizeTimeout.description).toContain("approval request");
  expect(agent.runTimeout.default).toBe("1h");
  expect(agent.tools.items.properties.authorize.description).toContain("a person is asked");
});

test("the template points editors at the file in the package", () => {
  expect(read("templates/countersign.yaml")).toMatch(
    /^# yaml-language-server: \$schema=\.\/node_modules\/countersign\/schemas\/bundle\.json\n/,
  );
  expect(JSON.parse(read("package.json")).files).toContain("schemas");
});
