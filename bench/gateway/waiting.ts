import { equal } from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";
import type { WorkerBuild } from "../../scripts/lib/worker-build.ts";
import { type Reply, send } from "./client.ts";
import { attachRun, refundOf, type Server, shopBundle, startGateway, tokenOf } from "./stage.ts";

const CONVERSATIONS = 1000;
const CALLS_EACH = 10;
const LANES = 4;
const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;
/** Past the 10 s after which an idle object leaves memory. */
const IDLE_MS = 15_000;

interface Waiting {
  token: string;
  authorizationId: string;
}

async function deferRefunds(gateway: Server, user: string): Promise<Waiting> {
  const token = await tokenOf(user, [], "default", "30d");
  const { post, end } = await attachRun(gateway, token);
  let reply: Reply;
  for (let call = 0; call < CALLS_EACH; call++) {
    reply = await post("calls", { ...refundOf(100 + call), canDefer: true });
    equal(reply.status, "deferred");
  }
  await end();
  return { token, authorizationId: reply.authorizationId };
}

export async function benchWaiting(build: WorkerBuild): Promise<void> {
  const bundle = shopBundle(undefined, { deferAfter: "0s", authorizeTimeout: "72h" });
  await using gateway = await startGateway(build, {
    bundle,
    wrappers: ["movable-clock.js", "meter.js"],
  });
  const advance = (ms: number): Promise<Reply> =>
    send("POST", `${gateway.url}/advance?ms=${ms}`, "", {});
  const meter = (): Promise<Reply> => send("POST", `${gateway.url}/meter`, "", {});

  const users = Array.from({ length: CONVERSATIONS }, (_, n) => `user-${n}`);
  const waiting: Waiting[] = [];
  await Promise.all(
    Array.from({ length: LANES }, async () => {
      for (let user = users.pop(); user; user = users.pop())
        waiting.push(await deferRefunds(gateway, user));
    }),
  );
  await pause(2000);
  await meter();

  console.log(
    `\nWhat ${CONVERSATIONS * CALLS_EACH} deferred requests in ${CONVERSATIONS} conversations cost, so far`,
  );
  const columns = ["workerRequests", "objectRequests", "objectMs", "objectRows", "d1Queries"];
  console.log(`  ${"".padEnd(28)}${columns.map((it) => it.padStart(16)).join("")}`);
  const totals = columns.map(() => 0);
  async function row(label: string): Promise<void> {
    const counts = await meter();
    const cells = columns.map((it, at) => (totals[at] = (totals[at] ?? 0) + counts[it]));
    console.log(`  ${label.padEnd(28)}${cells.map((it) => String(it).padStart(16)).join("")}`);
  }

  await advance(MINUTE_MS);
  await row("after a minute");
  await pause(IDLE_MS);
  const before = await advance(DAY_MS - MINUTE_MS);
  await row("after a day");

  for (const { token, authorizationId } of waiting) {
    await send("POST", `${gateway.url}/v1/approvals/${authorizationId}`, token, { allow: true });
  }
  const woken = (await advance(0)).starts - before.starts;
  await row("after an answer in each");
  console.log(`  ${woken} objects had left memory, and were started again for those answers.`);
}
