import { join } from "node:path";
import { runStep } from "../../src/cli/dev/processes.ts";

/** Builds the Vite project in `root` into `folder`, which it empties and must have to itself. */
export function buildSite(root: string, folder: string, signal?: AbortSignal): Promise<void> {
  // Vite refuses two builds of one project at once, even into different folders.
  const vite = ["node_modules/vite/bin/vite.js", "build", root, "--bypass-lock"];
  const args = [...vite, "--outDir", folder, "--emptyOutDir"];
  return runStep({ name: `building ${root}`, args, env: { NODE_ENV: "production" } }, signal);
}

/** Builds the console into a folder of static assets, where the Worker looks for it. */
export function buildConsole(assets: string, signal?: AbortSignal): Promise<void> {
  return buildSite("src/console", join(assets, "console"), signal);
}
