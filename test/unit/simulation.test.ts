import { expect, test } from "vitest";
import { simulate } from "../simulation/simulate.ts";

test("no seeded history breaks a rule, and between them they reach every outcome", async () => {
  const { failure, seen } = await simulate(1, 1500);
  expect(failure).toBeUndefined();
  expect(Object.keys(seen)).toEqual([
    "already_released",
    "approved",
    "capability_unavailable",
    "connection_closed",
    "denied_by_person",
    "edited",
    "free",
    "not_discovered",
    "observed",
    "proxied",
    "quorum",
    "remembered",
    "replaced",
    "restricted",
    "run_ended",
    "timeout",
    "unavailable",
  ]);
});
