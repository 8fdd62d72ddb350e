import { expect, test } from "vitest";
import { formatWait } from "../../../src/console/pages/audit/format.ts";
import { formatTimeLeft } from "../../../src/console/ui/countdown.tsx";

test.for([
  [59, "0:59"],
  [3599, "59:59"],
  [3600, "1 h"],
  [86_399, "23 h 59 min"],
  [86_400, "1 day"],
  [259_199, "2 days 23 h"],
])("%d seconds are left as %s", ([seconds, text]) => {
  expect(formatTimeLeft(seconds)).toBe(text);
});

test("a long wait reads as days", () => {
  expect([47, 60].map((hours) => formatWait(hours * 3_600_000))).toEqual(["47.0 h", "2.5 days"]);
});
