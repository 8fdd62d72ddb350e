import { expect, test } from "vitest";
import { simulate } from "../simulation/simulate.ts";

test("an approver's role that is lost while a claim is being charged does not count", async () => {
  expect((await simulate(48_568, 1)).failure).toBeUndefined();
});

test("no seeded history breaks a rule, and between them they reach every outcome", async () => {
  const { failure, seen } = await simulate(1, 2000);
  expect(failure).toBeUndefined();
  expect(Object.keys(seen)).toEqual(
    expect.arrayContaining([
      "already_released",
      "approved",
      "capability_unavailable",
      "claimed",
      "connection_closed",
      "deferred",
      "denied_by_person",
      "edited",
      "escalated",
      "free",
      "joined",
      "no_permission",
      "not_discovered",
      "observed",
      "paused",
      "proxied",
      "quorum",
      "remembered",
      "reminded",
      "repeats succeeded",
      "repeats unknown",
      "replaced",
      "restricted",
      "resumed",
      "run_ended",
      "settled",
      "timeout",
      "unavailable",
      "unclaimed",
      "unknown",
    ]),
  );
});
