import { endRun, relayedRun } from "../../src/core/runs/runs.ts";
import {
  ACTIONS,
  adoptRuns,
  chooser,
  DEFERRING_WEIGHTS,
  MODEL_WEIGHTS,
  OFFICE_WEIGHTS,
} from "./actions.ts";
import { DEFERRING, OFFICE } from "./policies.ts";
import { Violation, violated } from "./violation.ts";
import { World } from "./world.ts";

const STEPS = 50;
const drawsBy = (weights) =>
  Object.entries(ACTIONS).flatMap(([name, [weight]]) => Array(weights[name] ?? weight).fill(name));
const KINDS = {
  live: { draws: drawsBy({}), variants: [1] },
  deferring: { draws: drawsBy(DEFERRING_WEIGHTS), variants: DEFERRING },
  office: { draws: drawsBy(OFFICE_WEIGHTS), variants: OFFICE },
  model: { draws: drawsBy(MODEL_WEIGHTS), variants: [1, ...DEFERRING] },
};

function kindOf(seed) {
  if (seed % 5 === 4) return KINDS.office;
  if (seed % 7 === 6) return KINDS.model;
  return seed % 3 === 0 ? KINDS.live : KINDS.deferring;
}

const firstVariantOf = (seed) => kindOf(seed).variants[seed % kindOf(seed).variants.length];

/** Mulberry32. */
export function randomOf(seed) {
  let state = seed;
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let t = Math.imul(state ^ (state >>> 15), 1 | state);
    t = (t + Math.imul(t ^ (t >>> 7), 61 | t)) ^ t;
    return (t ^ (t >>> 14)) >>> 0;
  };
}

function historyOf(seed) {
  const random = randomOf(seed);
  const opening = ["connect", random() % 2 ? "attach" : "message"];
  const { draws } = kindOf(seed);
  const drawn = Array.from({ length: STEPS }, () => draws[random() % draws.length]);
  return [...opening, ...drawn].map((name) => [name, random()]);
}

/** Nobody calls any more, so only the alarms can end what is open. They now fire on time. */
async function runAlarms(world, conversation) {
  world.scheduler.drop(conversation);
  for (let fired = 0; conversation.alarmAt < Infinity; fired++) {
    if (fired > 10 * STEPS) violated("the alarm never stopped");
    await world.scheduler.advance(Math.max(conversation.alarmAt - world.now, 0), 0);
    world.fireAlarm(conversation);
    // A backend that is woken now answers at once, and claims nothing.
    const woken = relayedRun(conversation);
    if (woken?.resumes)
      world.transact(conversation, (tx) => endRun(tx, woken.id, { type: "done" }));
  }
}

/** The rule that the history breaks, if any. */
async function play(seed, history, seen = new Map()) {
  const world = new World(seen, firstVariantOf(seed));
  try {
    for (const [name, number] of history) {
      await ACTIONS[name][1](world, chooser(number));
      adoptRuns(world);
      await world.scheduler.settle();
    }
    for (const conversation of world.conversations) {
      await runAlarms(world, conversation);
      world.rules.atTheEnd(conversation);
    }
    return undefined;
  } catch (error) {
    return error instanceof Violation ? error.message : `it threw ${error.stack}`;
  }
}

/** Drops actions for as long as the same rule still breaks. */
async function shrink(seed, history, rule) {
  for (const index of history.keys()) {
    const shorter = history.toSpliced(index, 1);
    if ((await play(seed, shorter)) === rule) return shrink(seed, shorter, rule);
  }
  return history;
}

/** Plays the histories of seeds `first` and on, and stops at the first that breaks a rule. */
export async function simulate(first, count) {
  const seen = new Map();
  for (let seed = first; seed < first + count; seed++) {
    const history = historyOf(seed);
    const rule = await play(seed, history, seen);
    if (!rule) continue;
    const shortest = await shrink(seed, history, rule);
    return { failure: { seed, rule, history: shortest.map((it) => it.join(" ")) } };
  }
  return { seen: Object.fromEntries([...seen].sort()) };
}
