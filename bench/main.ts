// npm run bench [-- part…]
import { copyFile, mkdtemp, rm } from "node:fs/promises";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { buildWorker, type WorkerBuild } from "../scripts/lib/worker-build.ts";
import { WRANGLER_ENV } from "../src/cli/dev/wrangler.ts";
import { benchCheck } from "./check.ts";
import { benchDecide } from "./decisions/decide.ts";
import { benchLists } from "./decisions/lists.ts";
import { benchAllow, benchFreeWrites } from "./gateway/calls.ts";
import { benchCost } from "./gateway/cost.ts";
import { benchMcp } from "./gateway/mcp.ts";
import { benchModelProxy } from "./gateway/model-proxy.ts";
import { benchNeighbours } from "./gateway/neighbours.ts";
import { benchRelay } from "./gateway/relay.ts";
import { benchStart } from "./gateway/start.ts";
import { benchWaiting } from "./gateway/waiting.ts";

const PARTS: Record<string, (build: WorkerBuild) => Promise<void>> = {
  decide: benchDecide,
  lists: benchLists,
  writes: benchFreeWrites,
  allow: benchAllow,
  relay: benchRelay,
  model: benchModelProxy,
  mcp: benchMcp,
  start: benchStart,
  neighbours: benchNeighbours,
  cost: benchCost,
  waiting: benchWaiting,
  check: benchCheck,
};

const named = process.argv.slice(2);
const unknown = named.find((name) => !Object.hasOwn(PARTS, name));
if (unknown) {
  console.error(`There is no part "${unknown}". The parts: ${Object.keys(PARTS).join(", ")}.`);
  process.exit(2);
}

Object.assign(process.env, WRANGLER_ENV);
console.log(
  `Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}. Medians, with quartiles.`,
);
const folder = await mkdtemp(join(tmpdir(), "countersign-bench-"));
try {
  const build = await buildWorker(folder);
  for (const name of ["floor.js", "meter.js", "movable-clock.js"]) {
    await copyFile(join(import.meta.dirname, "gateway", name), join(folder, name));
  }
  for (const name of named.length > 0 ? named : Object.keys(PARTS)) await PARTS[name]?.(build);
} finally {
  await rm(folder, { recursive: true, force: true });
}
