import * as fc from "fast-check";
import { expect, test } from "vitest";
import { bruteForce, callsFor, randomGates } from "./random-gates.ts";
import { bundleWith, checked, repairIn, variablesIn } from "./support.ts";

const RUNS = Number(process.env.HOLE_RUNS ?? 150);

test("on random gates every example is true, none is missed, and each repair holds", async ({
  annotate,
}) => {
  const seen = { gates: 0, closed: 0, belowZero: 0, lookAlike: 0 };
  const property = fc.property(randomGates, (gate) => {
    const { holes, runsUnasked } = checked(bundleWith(gate.cel, gate.schema));
    const kinds = Object.groupBy(holes, ({ message }) =>
      message.includes("look-alike") ? "lookAlike" : "belowZero",
    );
    for (const hole of holes) expect(runsUnasked(hole.example, variablesIn(hole))).toBe(true);
    for (const { example } of kinds.belowZero ?? []) expect(gate.numberIn(example)).toBeLessThan(0);
    for (const { example, message } of kinds.lookAlike ?? []) {
      expect(gate.text.isInside(example[gate.text.field]), message).toBe(false);
    }

    // An example may use a text that the search lacks. It is then judged with that text too.
    const expected = bruteForce(
      gate,
      holes.map(({ example }) => example[gate.text.field]),
    );
    expect("belowZero" in kinds, "below zero").toBe(expected.belowZero);
    if (expected.lookAlike) expect(kinds).toHaveProperty("lookAlike");

    seen.gates++;
    for (const kind of holes.length > 0 ? Object.keys(kinds) : ["closed"]) seen[kind]++;
    if (holes.length === 0) return;

    const condition = repairIn(holes[0]);
    const repaired = checked(bundleWith(condition, gate.schema));
    expect(repaired.holes, condition).toEqual([]);
    // A number's example may use a look-alike, which the repair turns into a stranger that is free.
    for (const hole of kinds.lookAlike ?? holes) {
      expect(repaired.runsUnasked(hole.example, variablesIn(hole)), condition).toBe(false);
    }
    const changed = callsFor(gate)
      .filter((call) => call.number >= 0 && gate.text.honest.includes(call.text))
      .find((call) => repaired.runsUnasked(gate.inputOf(call), call) === gate.asks(call));
    expect(changed, condition).toBeUndefined();
  });
  await fc.assert(property, { seed: Number(process.env.HOLE_SEED ?? 6), numRuns: RUNS });

  await annotate(JSON.stringify(seen));
  for (const count of Object.values(seen)) expect(count).toBeGreaterThan(RUNS / 25);
});
