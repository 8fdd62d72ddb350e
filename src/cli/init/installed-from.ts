import { existsSync } from "node:fs";
import { join, relative, resolve, sep } from "node:path";
import { readSource } from "../files.ts";
import { PACKAGE_ROOT } from "../own-package.ts";
import { dependencyIn, parseManifest } from "./manifest.ts";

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
