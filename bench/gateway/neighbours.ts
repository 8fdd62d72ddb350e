// While one tenant sends costly input, another asks for a decision at a steady rate.
import { equal } from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";
import type { WorkerBuild } from "../../scripts/lib/worker-build.ts";
import { judge, median, millisecondsOf, report, shown } from "../measure.ts";
import { send } from "./client.ts";
import { canExecute, costlyBundle, LOADS, startSlowBackend } from "./costly-loads.ts";
import { type Server, startGateway, tokenOf } from "./stage.ts";

const INTERVAL_MS = 20;
const QUIET_MS = 2000;
const WARM_UPS = 200;

/** Calls do not wait for each other, so a stall counts once for every call that it delays. */
async function timeDuring(call: () => Promise<void>, work: () => unknown): Promise<number[]> {
  const times = [millisecondsOf(call)];
  const timer = setInterval(() => times.push(millisecondsOf(call)), INTERVAL_MS);
  try {
    await work();
  } finally {
    clearInterval(timer);
  }
  return Promise.all(times);
}

/** Production gives an isolate 128 MB. Local workerd has no limit of its own. */
async function startCapped(build: WorkerBuild, bundle: object): Promise<Server> {
  process.env.MINIFLARE_WORKERD_V8_FLAGS = "--max-old-space-size=128";
  try {
    return await startGateway(build, { bundle });
  } finally {
    delete process.env.MINIFLARE_WORKERD_V8_FLAGS;
  }
}

export async function benchNeighbours(build: WorkerBuild): Promise<void> {
  for (const [name, prepare] of Object.entries(LOADS)) {
    await using backend = await startSlowBackend();
    await using gateway = await startCapped(build, costlyBundle(backend.url));
    const rounds = await prepare(gateway, backend);

    const token = await tokenOf("user", ["member"], "neighbour");
    const question = canExecute("neighbour", "tool_0");
    const call = async (): Promise<void> =>
      equal((await send("POST", `${gateway.url}/v1/can`, token, question)).allow, true);
    for (let n = 0; n < WARM_UPS; n++) await call();
    const usual = await timeDuring(call, () => pause(QUIET_MS));

    const own: number[] = [];
    const outcomes = new Set<string>();
    const during = await timeDuring(call, async () => {
      for (const round of rounds) {
        own.push(await millisecondsOf(async () => outcomes.add(await round())));
      }
    });
    // Fails if the load has ended the isolate.
    await call();

    report(`${name}: ${[...outcomes].join(", ")} (ms)`, {
      "the costly input": own,
      "another tenant's call, usually": usual,
      "another tenant's call, meanwhile": during,
    });
    const what = `meanwhile beside usually (the slowest of ${during.length} took ${shown(Math.max(...during))} ms)`;
    judge(what, median(during) / median(usual), "at most", 5);
  }
}
