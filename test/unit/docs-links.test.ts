import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";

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
