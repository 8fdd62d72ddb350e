import { equal } from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";
import type { WorkerBuild } from "../../scripts/lib/worker-build.ts";
import { generateKeys } from "../../src/cli/audit/keys.ts";
import { median, shown } from "../measure.ts";
import { send } from "./client.ts";
import { type Chat, openChat, refundOf, SETTINGS, shopBundle, startGateway } from "./stage.ts";

/** Cloudflare's published prices, in dollars for a million of each. An object is billed as 128 MB. */
const PRICES = {
  workerRequests: 0.3,
  objectRequests: 0.15,
  socketMessages: 0.15 / 20,
  objectRows: 1,
  d1Rows: 1,
  d1Queries: 0,
  objectMs: (12.5 * 0.128) / 1000,
};
type Counts = Record<keyof typeof PRICES, number>;

/** Long enough for the outbox and its alarm, so that no two calls share a batch. */
const REST_MS = 1300;

/** As the guard does it. The person answers at once. */
async function refund({ socket, post }: Chat, amount: number): Promise<void> {
  const call = refundOf(amount);
  let reply = await post("calls", call);
  if (reply.status === "parked") {
    const held = post("calls", { ...call, waitSeconds: 25 });
    socket.send({ type: "answer", authorizationId: reply.authorizationId, allow: true });
    reply = await held;
  }
  equal(reply.status, "allowed");
  await post("results", { attempt: call.attempt, output: { refunded: amount } });
}

const UPKEEP_CALLS = 200;
/** A run is pruned no sooner than its deadline. */
const RUN_MS = 15_000;

/** The rows that it takes to seal a batch of calls, and to delete their events and their run. */
async function benchUpkeep(build: WorkerBuild): Promise<void> {
  const vars = {
    AUDIT_SIGNING_KEY: generateKeys().privateKey,
    AUDIT_RETENTION: "1s",
    TRANSCRIPT_RETENTION: "2s",
  };
  await using gateway = await startGateway(build, {
    bundle: shopBundle(undefined, { runTimeout: `${RUN_MS}ms`, authorizeTimeout: "5s" }),
    wrappers: ["meter.js"],
    vars,
  });
  const meter = (): Promise<Counts> => send("POST", `${gateway.url}/meter`, "", {});
  console.log(`\nSealing and pruning, for each of ${UPKEEP_CALLS} calls of one run (rows)`);
  for (const [name, amount] of Object.entries({ free: 5, held: 240 })) {
    const chat = await openChat(gateway);
    const prunedAt = Date.now() + RUN_MS + 6000;
    for (let n = 0; n < UPKEEP_CALLS; n++) await refund(chat, amount);
    await pause(REST_MS);
    await meter();
    await pause(prunedAt - Date.now());
    await send("POST", `${gateway.url}/v1/admin/audit/seal`, SETTINGS.ADMIN_TOKEN, {});
    const { objectRows, d1Rows } = await meter();
    console.log(
      `  ${name}: ${shown(objectRows / UPKEEP_CALLS)} in the object, ${shown(d1Rows / UPKEEP_CALLS)} in D1`,
    );
    chat.socket.close();
  }
}

export async function benchCost(build: WorkerBuild): Promise<void> {
  await using gateway = await startGateway(build, { bundle: shopBundle(), wrappers: ["meter.js"] });
  const chat = await openChat(gateway);
  async function countsOf(amount: number): Promise<Counts> {
    await refund(chat, amount);
    await pause(REST_MS);
    return send("POST", `${gateway.url}/meter`, "", {});
  }
  await countsOf(240);

  for (const [name, amount] of Object.entries({ free: 5, held: 240 })) {
    const rounds: Counts[] = [];
    while (rounds.length < 5) rounds.push(await countsOf(amount));
    console.log(`\nOne ${name} call and its result, by itself (count, and dollars for a million)`);
    let total = 0;
    for (const [what, price] of Object.entries(PRICES)) {
      const count = median(rounds.map((counts) => counts[what as keyof Counts]));
      total += count * price;
      console.log(
        `  ${what.padEnd(16)}${shown(count).padStart(6)}${(count * price).toFixed(2).padStart(8)}`,
      );
    }
    console.log(`  ${"in all".padEnd(22)}${total.toFixed(2).padStart(8)}`);
  }
  chat.socket.close();

  await benchUpkeep(build);

  const db = await gateway.miniflare.getD1Database("DB");
  const { meta: before } = await db.prepare("SELECT 1").run();
  const busy = await openChat(gateway);
  for (let n = 0; n < 2000; n++) await refund(busy, 5);
  busy.socket.close();
  await pause(REST_MS);
  const { meta: after } = await db.prepare("SELECT 1").run();
  console.log(
    `\nA free call adds ${shown((after.size_after - before.size_after) / 2000)} bytes to D1.`,
  );
}
