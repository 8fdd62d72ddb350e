// The rules of docs/internals/architecture.md that no compiler enforces.
import { globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const under = (folder, parts) => parts.split(" ").map((part) => `${folder}/${part}`);

/** In each list, a layer may import only itself and those after it. */
const PURE = [
  "tooling",
  ...under(
    "core",
    "model-proxy adapters runs decisions approvals facts audit bundle policy cel protocol",
  ),
];
const SERVER = [
  "worker.ts",
  ...under(
    "server",
    "http admin mcp model-proxy conversation mcp-client tenant channels audit auth durable db settings",
  ),
  ...under("server", "client-stream.ts outbound.ts log.ts clock.ts"),
];
const STACKS = [SERVER, ["cli", "sdk"], ["elements", "console", "sdk"]].map((top) => [
  ...top,
  ...PURE,
]);

const PURE_PACKAGES =
  /^(zod|yaml|canonicalize|fastest-levenshtein|@bufbuild\/|@noble\/hashes|@cfworker\/json-schema)/;
const IMPURE =
  /\bDate\.now\(|new Date\(\)|Math\.random|randomUUID|getRandomValues|\bfetch\(|setTimeout\(/;

const isIn = (path, layer) => `${path}/`.startsWith(`src/${layer}/`);

/** Type imports count too. A relative import is given as its path, and a package by its name. */
function importsOf(path: string, source: string): string[] {
  const code = source.replace(/^\s*\/\*[\s\S]*?\*\//gm, "");
  const found = code.matchAll(
    /(?:^(?:import|export)\b[^;`]*?\bfrom |^import |\bimport\()"([^"]+)"/gm,
  );
  return Array.from(found, ([, name]) => (name.startsWith(".") ? join(dirname(path), name) : name));
}

function violationsIn(path: string, source: string): string[] {
  const stack = STACKS.find((layers) => layers.some((layer) => isIn(path, layer)));
  if (!stack) return [`${path} is in no layer`];
  const allowed = stack.slice(stack.findIndex((layer) => isIn(path, layer)));
  const isPure = PURE.includes(allowed[0]);
  const isAllowed = (name) =>
    name.startsWith("src/")
      ? allowed.some((layer) => isIn(name, layer))
      : !isPure || PURE_PACKAGES.test(name);

  const refused = importsOf(path, source).filter((name) => !isAllowed(name));
  return [...refused, ...((isPure && source.match(IMPURE)) || [])].map((it) => `${path}: ${it}`);
}

/** A depth-first search, which gives one circle for each import that closes one. */
function circlesIn(files: string[][]): string[] {
  const imports = new Map(files.map(([path, source]) => [path, importsOf(path, source)]));
  const visited = new Set();
  const visit = (path, trail) => {
    if (trail.includes(path)) return [[...trail.slice(trail.indexOf(path)), path].join(" > ")];
    if (visited.has(path)) return [];
    visited.add(path);
    return (imports.get(path) ?? []).flatMap((next) => visit(next, [...trail, path]));
  };
  return files.flatMap(([path]) => visit(path, []));
}

const read = (pattern: string) =>
  globSync(pattern)
    .sort()
    .map((path) => [path, readFileSync(path, "utf8")]);
const SOURCES = read("src/**/*.{ts,tsx}");

test("imports point down, and the pure folders use no platform, clock or random source", () => {
  expect(SOURCES.flatMap(([path, source]) => violationsIn(path, source))).toEqual([]);
});

test.each([
  ["src/core/policy/a.ts", 'import { b } from "../approvals/b.ts";'],
  ["src/core/bundle/a.ts", 'const b = await import("../../tooling/lint/b.ts");'],
  ["src/sdk/guard/a.ts", 'import type {\n  B,\n} from "../../server/db/b.ts";'],
  ["src/sdk/a.ts", 'import "../cli/b.ts";'],
  ["src/console/a.tsx", 'import { b } from "../cli/b.ts";'],
  ["src/server/http/a.ts", 'export * from "../../sdk/index.ts";'],
  ["src/server/tenant/a.ts", 'import { b } from "../conversation/b.ts";'],
  ["src/core/runs/a.ts", 'import { Hono } from "hono";'],
  ["src/tooling/lint/a.ts", "const now = Date.now();"],
  ["src/new/a.ts", ""],
  ["src/core/new/a.ts", ""],
])("%s may not hold %j", (path, source) => {
  expect(violationsIn(path, source)).toHaveLength(1);
});

test("no file imports itself through others", () => {
  expect(circlesIn(SOURCES)).toEqual([]);
});

test("a circle is found even if a type import closes it, and a shared import is no circle", () => {
  const files = (last) => [
    ["src/a.ts", 'import { b } from "./b.ts";\nimport { c } from "./c.ts";'],
    ["src/b.ts", 'export { c as b } from "./c.ts";'],
    ["src/c.ts", last],
  ];
  expect(circlesIn(files(""))).toEqual([]);
  expect(circlesIn(files('import type { A } from "./a.ts";'))).toEqual([
    "src/a.ts > src/b.ts > src/c.ts > src/a.ts",
  ]);
});

test("every property test is awaited, since one that is not cannot fail", () => {
  const loose = read("test/**/*.ts").filter(([, source]) =>
    /(?<!await )\bfc\.assert\(/.test(source),
  );
  expect(loose.map(([path]) => path)).toEqual([]);
});

test("the Worker sends every request through outbound.ts", () => {
  const senders = SOURCES.filter(
    ([path, source]) =>
      SERVER.some((layer) => isIn(path, layer)) && /(?<![.#]|async )\bfetch\(/.test(source),
  );
  expect(senders.map(([path]) => path)).toEqual(["src/server/outbound.ts"]);
});
