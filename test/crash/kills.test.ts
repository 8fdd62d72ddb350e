// KILLS=100 SEED=1 npx vitest run --project long test/crash/kills
import type { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { setTimeout as pause } from "node:timers/promises";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { generateKeys } from "../../src/cli/audit/keys.ts";
import { randomOf } from "../simulation/simulate.ts";
import { verifyLive } from "../support/audit-log.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startBackend } from "./backend.ts";
import { crashBundle } from "./bundle.ts";
import { violationsOf } from "./check.ts";
import {
  applyDeferredLoad,
  DEFERRING_TENANT,
  type DeferredRefunds,
  deferredViolationsOf,
  startDeferringBackend,
} from "./deferred.ts";
import type { History, Remains } from "./history.ts";
import { applyLoad, TENANTS } from "./load.ts";
import { remainsOf } from "./remains.ts";

const KILLS = Number(process.env.KILLS ?? 3);
const SEED = Number(process.env.SEED ?? 1);

// Miniflare does not give out its workerd, but Node announces each child of this process.
const children: ChildProcess[] = [];
subscribe("child_process", ({ process: child }) => children.push(child));

const keys = generateKeys();
const history: History = { plans: new Map(), facts: [] };
const refunds: DeferredRefunds = new Map();
const killed: ChildProcess[] = [];
let remains: Remains;
let deferredEvents: Remains["events"];
let gateway: Gateway;
let backend: Awaited<ReturnType<typeof startBackend>>;
let deferringBackend: Awaited<ReturnType<typeof startDeferringBackend>>;

/** The seed picks how much happens between two kills: mostly a burst of work, sometimes next to none. */
async function killRepeatedly(): Promise<void> {
  const random = randomOf(SEED);
  while (killed.length < KILLS) {
    const facts = history.facts.length + (random() % 4 ? 60 + (random() % 120) : random() % 10);
    await vi.waitUntil(() => history.facts.length >= facts, { timeout: 90_000, interval: 1 });
    // The kill may come in the middle of it.
    gateway.seal().catch(() => {});
    await pause(random() % 40);
    const workerd = children.findLast(({ spawnfile }) => /workerd(\.exe)?$/.test(spawnfile));
    process.kill(workerd.pid, "SIGKILL");
    killed.push(workerd);
    await gateway.restart();
  }
}

beforeAll(
  async () => {
    backend = await startBackend(history, () => gateway.url);
    deferringBackend = await startDeferringBackend(refunds, () => gateway.url);
    gateway = await startGateway({
      bundle: crashBundle(backend.url, deferringBackend.url),
      vars: { AUDIT_SIGNING_KEY: keys.privateKey },
      archive: true,
    });
    const enough = new AbortController();
    await Promise.all([
      applyLoad(gateway, history, SEED, enough.signal),
      applyDeferredLoad(gateway, refunds, SEED, enough.signal),
      killRepeatedly().finally(() => enough.abort()),
    ]);
    await backend.finished();
  },
  120_000 + KILLS * 30_000,
);
afterAll(async () => {
  await gateway.stop();
  await backend.stop();
  await deferringBackend.stop();
});

test(`after ${KILLS} kills under load, nothing is doubled, unapproved, unrecorded or stuck`, async () => {
  await expect
    .poll(
      async () => {
        const { events, inbox } = await remainsOf(gateway, TENANTS);
        deferredEvents = events.filter(({ tenantId }) => tenantId === DEFERRING_TENANT);
        remains = { inbox, events: events.filter(({ tenantId }) => tenantId !== DEFERRING_TENANT) };
        return [
          ...violationsOf(history, remains),
          ...deferredViolationsOf(refunds, deferredEvents),
        ];
      },
      // Only the heartbeat alarm, a minute later, finds a resumed run that never reached its backend.
      { timeout: 150_000, interval: 500 },
    )
    .toEqual([]);
  expect(killed.map(({ signalCode }) => signalCode)).toEqual(Array(KILLS).fill("SIGKILL"));

  const tally = (names: string[]) =>
    Object.fromEntries([...Map.groupBy(names, String)].map(([name, all]) => [name, all.length]));
  const seen = history.facts
    .filter(({ is }) => is !== "heard" && is !== "answering")
    .map(({ is, code, reply }) => [is, code ?? reply].join(" ").trim());
  const logged = remains.events.map(({ kind }) => kind);
  const calls = history.plans.size;
  const deferred = tally(
    [...refunds.values()].map(
      ({ isRelayed, executions }) =>
        `${isRelayed ? "relayed" : "attached"}, ran ${executions.length}`,
    ),
  );
  console.log(
    JSON.stringify({ seed: SEED, calls, seen: tally(seen), logged: tally(logged), deferred }),
  );
  expect(Object.keys(deferred)).toEqual(
    expect.arrayContaining(["relayed, ran 1", "attached, ran 1"]),
  );
}, 240_000);

test("every tenant's log verifies, though sealing was killed too", async () => {
  await gateway.seal();
  const logged = Map.groupBy([...remains.events, ...deferredEvents], ({ tenantId }) => tenantId);
  for (const tenant of [...TENANTS, DEFERRING_TENANT]) {
    const { problems, events } = await verifyLive(gateway, tenant, [keys.publicKey]);
    expect(problems).toEqual([]);
    expect(events).toBeGreaterThanOrEqual(logged.get(tenant).length);
  }
});

const drop = (list, match) => list.splice(list.findIndex(match), 1);
const repeat = (list, match) => list.push(list.find(match));
const ofKind = (kind) => (event) => event.kind === kind;
const ran = ({ facts }, id) => facts.some(({ is, call }) => is === "executed" && call === id);

/** Makes up an execution of a call that did not run. */
function runUnasked({ plans, facts }: History, fits, amount?: number) {
  const plan = [...plans.values()].find((it) => fits(it) && !ran({ facts }, it.id));
  facts.unshift({ is: "executed", call: plan.id, amount: amount ?? plan.amount });
}

test.for<[string, (history: History, remains: Remains) => unknown]>([
  ["doubled", ({ facts }) => repeat(facts, ({ is }) => is === "executed")],
  ["unapproved: no yes", (past) => runUnasked(past, ({ amount }) => amount >= 100)],
  ["unapproved: another amount", ({ facts }) => facts.find(({ is }) => is === "executed").amount++],
  ["over the total", (past) => runUnasked(past, ({ tool }) => tool === "issue_credit", 7)],
  ["unrecorded: the release", (_, { events }) => events.splice(0)],
  ["unrecorded: the request", (_, { events }) => drop(events, ofKind("obligation"))],
  ["recorded twice: the release", (_, { events }) => repeat(events, ofKind("allowed_write"))],
  ["recorded twice: the answer", (_, { events }) => repeat(events, ofKind("approved"))],
  ["two outcomes", ({ facts }) => drop(facts, ({ frame }) => frame?.signal === "authorize")],
  [
    "stuck: neither",
    (_, { events }) => events.push({ kind: "obligation", authorizationId: "auth_0" }),
  ],
])("the check fails when that history is falsified: %s", ([violation, falsify]) => {
  const copies = structuredClone([history, remains]);
  falsify(...copies);
  expect(violationsOf(...copies)).toContainEqual(expect.stringContaining(violation));
});

test.for([
  ["doubled", ({ executions }) => executions.push(executions[0])],
  ["unapproved", ({ executions }) => executions[0].amount++],
  ["unapproved", (refund) => Object.assign(refund, { wasDenied: true })],
  ["stuck", (_, events) => drop(events, ofKind("allowed_write"))],
])("the check of deferred calls fails when one is falsified: %s", ([violation, falsify]) => {
  const [copy, events] = structuredClone([refunds, deferredEvents]);
  falsify(
    [...copy.values()].find(({ executions }) => executions.length > 0),
    events,
  );
  expect([...deferredViolationsOf(copy, events)]).toContainEqual(
    expect.stringContaining(violation),
  );
});
