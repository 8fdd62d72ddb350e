import { existsSync } from "node:fs";
import { join, relative, resolve, sep } from "node:path";
import { findNodeAtLocation, type Node, type ParseError, parseTree } from "jsonc-parser";
import { CliError } from "../command.ts";
import { readSource } from "../files.ts";
import { ownManifest, PACKAGE_ROOT } from "../own-package.ts";

export interface Completed {
  text: string;
  added: string[];
}

const NEW_MANIFEST = '{\n  "name": "countersign-gateway",\n  "private": true\n}\n';
const DEPENDENCY_SECTIONS = ["dependencies", "devDependencies", "optionalDependencies"];

/** Inserts the entries that are missing. Every character that was there stays. */
export function completeManifest(existing: string | undefined, countersign: string): Completed {
  const wanted: [section: string, name: string, value: string | boolean][] = [
    ["dependencies", "countersign", countersign],
    ["devDependencies", "wrangler", ownManifest().devDependencies.wrangler],
    ["allowScripts", "esbuild", true],
    ["allowScripts", "workerd", true],
  ];
  let text = existing ?? NEW_MANIFEST;
  const added: string[] = [];
  for (const [section, name, value] of wanted) {
    const root = parseManifest(text);
    const isPresent = DEPENDENCY_SECTIONS.includes(section)
      ? dependencyIn(root, name)
      : findNodeAtLocation(root, [section, name]);
    if (isPresent !== undefined) continue;
    if (!findNodeAtLocation(root, [section])) text = insert(text, [], section, {});
    text = insert(text, [section], name, value);
    added.push(`${section}.${name}`);
  }
  return { text, added };
}

function parseManifest(text: string): Node {
  const errors: ParseError[] = [];
  // A space for the BOM keeps every offset.
  const root = parseTree(text.replace(/^\uFEFF/, " "), errors, { disallowComments: true });
  if (root?.type === "object" && errors.length === 0) return root;
  const line = text.slice(0, errors[0]?.offset ?? 0).split("\n").length;
  throw new CliError("file", `package.json is not a valid JSON object, at line ${line}`);
}

function dependencyIn(root: Node, name: string): string | undefined {
  return DEPENDENCY_SECTIONS.map((section) => findNodeAtLocation(root, [section, name])).find(
    (node) => node?.type === "string",
  )?.value;
}

/** jsonc-parser's own `modify` would reformat the entry before the new one. */
function insert(text: string, path: string[], key: string, value: unknown): string {
  const object = findNodeAtLocation(parseManifest(text), path);
  if (object?.type !== "object") {
    throw new CliError("file", `"${path.join(".")}" in package.json must be an object`);
  }
  const [, eol = "", indent = ""] = /(\r?\n)([ \t]*)"/.exec(text) ?? [];
  const newLine = (depth: number): string => eol + indent.repeat(depth);
  const entry = `${newLine(path.length + 1)}${JSON.stringify(key)}: ${JSON.stringify(value)}`;
  const last = object.children?.at(-1);
  const at = last ? last.offset + last.length : object.offset + 1;
  const closing = text[at] === "}" ? newLine(path.length) : "";
  return text.slice(0, at) + (last ? `,${entry}` : entry + closing) + text.slice(at);
}

/**
 * How a project in `folder` can depend on this very package. It never makes up a bare version,
 * which would fetch whatever has this name in the registry.
 */
export async function installedFrom(folder: string): Promise<string> {
  const fileSpec = (target: string): string =>
    `file:${relative(folder, target).replaceAll(sep, "/")}`;
  // The project that installed us. For `npx <url>`, that is one in npm's cache.
  const [host = PACKAGE_ROOT] = PACKAGE_ROOT.split(`${sep}node_modules${sep}`);
  const manifest = join(host, "package.json");
  const spec = existsSync(manifest)
    ? dependencyIn(parseManifest((await readSource(manifest)).text), "countersign")
    : undefined;
  if (spec === undefined) return fileSpec(PACKAGE_ROOT);
  return spec.startsWith("file:") ? fileSpec(resolve(host, spec.slice("file:".length))) : spec;
}
