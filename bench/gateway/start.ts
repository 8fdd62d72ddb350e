import { equal } from "node:assert/strict";
import { copyFile, mkdtemp, readFile } from "node:fs/promises";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import type { WorkerBuild } from "../../scripts/lib/worker-build.ts";
import { bundleOf, type Rule, workloadOf } from "../decisions/workload.ts";
import { judge, median, millisecondsOf, report } from "../measure.ts";
import { send } from "./client.ts";
import { startGateway, tokenOf } from "./stage.ts";

async function timeStarts(
  build: WorkerBuild,
  rules: number,
): Promise<Record<"first" | "warm", number[]>> {
  const workload = workloadOf(rules);
  const { role, tool, limit } = workload.rules[0] as Rule;
  const token = await tokenOf("user", [role]);
  const resource = {
    type: "tool",
    tenantId: "default",
    id: tool,
    attributes: { agent: "assistant" },
  };
  const question = { action: "execute", resource, input: { amount: limit } };
  const published = await startGateway(build, { bundle: bundleOf(workload) });
  await published.miniflare.dispose();

  const samples = { first: [] as number[], warm: [] as number[] };
  for (let round = 0; round < 7; round++) {
    await using gateway = await startGateway(build, { storage: published.storage });
    // In production, D1 and the way to the Worker are warm when a new isolate starts.
    const db = await gateway.miniflare.getD1Database("DB");
    for (let n = 0; n < 5; n++) await db.prepare("SELECT count(*) FROM pieces").raw();
    const decide = (): Promise<number> =>
      millisecondsOf(async () =>
        equal((await send("POST", `${gateway.url}/v1/can`, token, question)).allow, true),
      );
    samples.first.push(await decide());
    for (let n = 0; n < 50; n++) samples.warm.push(await decide());
  }
  return samples;
}

/** RELEASE_WORKER is the `worker.js` that `wrangler deploy --dry-run --outdir` builds from the last release. */
async function compareWithRelease(build: WorkerBuild): Promise<void> {
  const path = process.env.RELEASE_WORKER;
  if (!path) return;
  const folder = await mkdtemp(join(build.folder, "release-"));
  await copyFile(path, join(folder, "worker.js"));
  const samples = { today: [] as number[], "the last release": [] as number[] };
  for (let round = 0; round < 3; round++) {
    samples.today.push(...(await timeStarts(build, 100)).first);
    samples["the last release"].push(...(await timeStarts({ ...build, folder }, 100)).first);
  }
  report("The first, on 100 rules (ms)", samples);
  judge(
    "beside the last release",
    median(samples.today) / median(samples["the last release"]),
    "at most",
    1,
  );
}

export async function benchStart(build: WorkerBuild): Promise<void> {
  const [small, { first, warm }] = [await timeStarts(build, 100), await timeStarts(build, 10_000)];
  report("POST /v1/can after a cold start, by number of rules (ms)", {
    "the first, 100": small.first,
    "the first, 10000": first,
    "a warm one, 10000": warm,
  });
  judge(
    "the first on 10,000 rules beside 100",
    median(first) / median(small.first),
    "at most",
    1.2,
  );
  await compareWithRelease(build);
  const size = gzipSync(await readFile(join(build.folder, "worker.js"))).length;
  judge("the Worker, in KiB gzipped", size / 1024, "at most", 450);
}
