import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { DENIAL_CODES } from "../../src/core/protocol/decision.ts";

function withoutCode(page: string): string {
  return readFileSync(page, "utf8").replace(/^(`{3,})[\s\S]*?^\1$/gm, "");
}

/** The anchors that GitHub gives to a page's headings. */
function anchorsOf(page: string): string[] {
  return Array.from(withoutCode(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function linksOf(page: string): string[] {
  const links = Array.from(withoutCode(page).matchAll(/\]\(([^)\s]+)\)/g), ([, link]) => link);
  return links.filter((link) => !link.includes("://"));
}

function resolves(page: string, link: string): boolean {
  const [path, anchor] = link.split("#");
  const target = path ? join(dirname(page), path) : page;
  return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor));
}

const pages = globSync(["README.md", "docs/**/*.md", "examples/*/README.md"]);

test.for(pages)("every link in %s resolves", (page) => {
  expect(linksOf(page).filter((link) => !resolves(page, link))).toEqual([]);
});

test("a missing file or heading is found", () => {
  expect(resolves("README.md", "docs/README.md#guides")).toBe(true);
  expect(resolves("README.md", "docs/README.md#missing")).toBe(false);
  expect(resolves("README.md", "docs/missing.md")).toBe(false);
});

test("the index lists every page", () => {
  const manual = globSync("docs/*/*.md").map((page) => relative("docs", page));
  expect(linksOf("docs/README.md")).toEqual(expect.arrayContaining(manual));
});

/** Paths in code spans and commands. A test is named without its extension, so a prefix will do. */
function missingPaths(text: string): string[] {
  const paths =
    text.match(/(?<=[`\s@])(?:src|test|examples|scripts|bench|\.ci)\/[\w./-]*\w/g) ?? [];
  const tests = text.match(/(?<=`)(?:unit|worker|e2e|crash|long|browser)\/[\w/-]+(?=`)/g) ?? [];
  return [...paths, ...tests.map((name) => `test/${name}`)].filter(
    (path) => !existsSync(path) && globSync(`${path}.*`).length === 0,
  );
}

test.for(pages)("every source path in %s exists", (page) => {
  expect(missingPaths(readFileSync(page, "utf8"))).toEqual([]);
});

test("a missing source path or test is found", () => {
  const text = "`src/worker.ts`, `src/gone.ts`, `unit/docs-links` and `unit/gone`";
  expect(missingPaths(text)).toEqual(["src/gone.ts", "test/unit/gone"]);
});

test("the reference explains every denial code", () => {
  const denials = readFileSync("docs/reference/protocol.md", "utf8").split("### Denials")[1];
  const table = denials.slice(0, denials.indexOf("\n## "));
  expect(DENIAL_CODES.filter((code) => !table.includes(`\`${code}\``))).toEqual([]);
});

test("every page that the code, templates and scripts name exists", () => {
  const files = globSync([
    "{src,scripts,examples,python,bench}/**/*.{ts,tsx,js,sh,py,yaml}",
    "templates/*",
    "*.{yaml,toml}",
    ".ci/run",
  ]).filter((file) => !file.includes("node_modules"));
  const links = files.flatMap(
    (file) => readFileSync(file, "utf8").match(/\bdocs\/[\w/-]+\.md(#[\w-]+)?/g) ?? [],
  );
  expect(links).toContain("docs/guides/deploy.md");
  expect(links.filter((link) => !resolves("README.md", link))).toEqual([]);
});
