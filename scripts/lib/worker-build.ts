import { join } from "node:path";
import { type D1Migration, readD1Migrations } from "@cloudflare/vitest-plugin";
import { bundleWorker } from "../../src/cli/dev/wrangler.ts";
import { OWN_WRANGLER, ROOT } from "./wrangler.ts";

/** What `wrangler deploy` would upload, and the parts of wrangler.toml that Miniflare needs. */
export interface WorkerBuild {
  /** Holds `worker.js`. */
  folder: string;
  compatibilityDate: string | undefined;
  compatibilityFlags: string[];
  durableObjects: Record<string, { className: string; useSQLite: true }>;
  migrations: D1Migration[];
}

export async function buildWorker(folder: string): Promise<WorkerBuild> {
  await bundleWorker({ ...OWN_WRANGLER, folder }, folder);
  const { unstable_readConfig } = await import("wrangler");
  const config = unstable_readConfig({ config: OWN_WRANGLER.config });
  const objects: { name: string; class_name: string }[] = config.durable_objects.bindings;
  return {
    folder,
    compatibilityDate: config.compatibility_date,
    compatibilityFlags: config.compatibility_flags,
    durableObjects: Object.fromEntries(
      objects.map(({ name, class_name }) => [name, { className: class_name, useSQLite: true }]),
    ),
    migrations: await readD1Migrations(join(ROOT, "migrations")),
  };
}
