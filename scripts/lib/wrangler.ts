import { join } from "node:path";

export const ROOT = join(import.meta.dirname, "../..");

/** This repository's own wrangler, on its own wrangler.toml. */
export const OWN_WRANGLER = {
  cli: join(ROOT, "node_modules/wrangler/wrangler-dist/cli.js"),
  config: join(ROOT, "wrangler.toml"),
};
