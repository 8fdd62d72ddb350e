import { expect, test } from "vitest";
import { MOST_ENTRIES, mergeEntries } from "../../src/console/pages/inbox/entries.ts";

const request = (authorizationId: string, expiresInSeconds = 60) => ({
  authorizationId,
  expiresInSeconds,
});
const states = (entries) => entries.map((it) => [it.request.authorizationId, it.isOpen]);

test("an approval request keeps its place, whatever closes or comes in ahead of it", () => {
  const shown = mergeEntries([], [request("b"), request("c")], 0);
  expect(states(mergeEntries(shown, [request("a"), request("c")], 0))).toEqual([
    ["b", false],
    ["c", true],
    ["a", true],
  ]);
});

test("a slow reply never winds the countdown back", () => {
  const shown = mergeEntries([], [request("a", 60)], 0);
  expect(mergeEntries(shown, [request("a", 58)], 9000)[0].deadline).toBe(60_000);
});

test("an inbox that is left open stops growing", () => {
  let shown = [];
  for (let n = 0; n < 2 * MOST_ENTRIES; n++) shown = mergeEntries(shown, [request(`${n}`)], 0);
  expect(shown).toHaveLength(MOST_ENTRIES);
});
