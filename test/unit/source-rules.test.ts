// The rules of docs/internals/architecture.md that no compiler holds.
import { globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

/** In each list, a folder may import only those after it. */
const PURE = [
  "replay",
  "tables",
  "diff",
  "explain",
  "dialects",
  "gate",
  "policy",
  "condition",
  "protocol",
];
const WORKER = [
  "worker.ts",
  "http",
  "admin",
  "mcp",
  "conversation",
  "tenant",
  "audit",
  "objects",
  "identity",
  "store",
  "settings",
  "outbound.ts",
  "log.ts",
];
const CLIENTS = ["cli", "console", "sdk"];

const PURE_PACKAGES =
  /^(zod|yaml|canonicalize|fastest-levenshtein|@bufbuild\/|@cfworker\/json-schema)/;
const IMPURE =
  /\bDate\.now\(|new Date\(\)|Math\.random|randomUUID|getRandomValues|\bfetch\(|setTimeout\(/;

function faultsIn(path: string, source: string): string[] {
  const folder = path.split("/")[1];
  const stack = [...(CLIENTS.includes(folder) ? CLIENTS : WORKER), ...PURE];
  if (!stack.includes(folder)) return [`${folder} has no place in the layers`];
  const isPure = PURE.includes(folder);
  const isAllowed = (name: string) =>
    name.startsWith(".")
      ? stack.slice(stack.indexOf(folder)).includes(join(dirname(path), name).split("/")[1])
      : !isPure || PURE_PACKAGES.test(name);

  const imports = source.matchAll(
    /(?:^(?:import|export)\b[^;]*?\bfrom |^import |\bimport\()"([^"]+)"/gm,
  );
  const refused = Array.from(imports, ([, name]) => name).filter((name) => !isAllowed(name));
  return [...refused, ...((isPure && source.match(IMPURE)) || [])].map((it) => `${path}: ${it}`);
}

const read = (pattern: string) =>
  globSync(pattern).map((path) => [path, readFileSync(path, "utf8")]);

test("imports point down, and the pure folders use no platform, clock or chance", () => {
  expect(read("src/**/*.{ts,tsx}").flatMap(([path, source]) => faultsIn(path, source))).toEqual([]);
});

test.each([
  ["src/policy/a.ts", 'import { b } from "../gate/b.ts";'],
  ["src/sdk/guard/a.ts", 'import type {\n  B,\n} from "../../store/b.ts";'],
  ["src/http/a.ts", 'export * from "../sdk/index.ts";'],
  ["src/gate/a.ts", 'import { Hono } from "hono";'],
  ["src/gate/a.ts", "const now = Date.now();"],
  ["src/new/a.ts", ""],
])("%s may not hold %j", (path, source) => {
  expect(faultsIn(path, source)).toHaveLength(1);
});

test("every property test is awaited, since one that is not cannot fail", () => {
  const loose = read("test/**/*.ts").filter(([, source]) =>
    /(?<!await )\bfc\.assert\(/.test(source),
  );
  expect(loose.map(([path]) => path)).toEqual([]);
});

test("the Worker sends every request through outbound.ts", () => {
  const senders = read("src/**/*.ts").filter(
    ([path, source]) =>
      WORKER.includes(path.split("/")[1]) && /(?<![.#]|async )\bfetch\(/.test(source),
  );
  expect(senders.map(([path]) => path)).toEqual(["src/server/outbound.ts"]);
});
