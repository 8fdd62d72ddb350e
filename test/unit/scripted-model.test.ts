import { expect, test } from "vitest";
import { nextStep } from "../../examples/ai-sdk/script.ts";

test.each([
  ["Refund 8 on A-3 for the 2 broken bulbs", ["8 A-3"]],
  ["Please refund $1,200.50 for order a-1. It didn't arrive", ["1200.5 A-1"]],
  ["refund 5 on A-1, 6 on A-2 and 7 on A-3", ["5 A-1", "6 A-2", "7 A-3"]],
  ["Refund 5 on A-1, but do not refund 7 on A-3", ["5 A-1"]],
  ["Don't refund 7 on A-3", []],
  ["Never refund 7 on A-3 or refund 8 on A-3", []],
  ["Refund 7 on A-3 if it is late", []],
  ["Refund the 2 bulbs on A-3", []],
])("the scripted model pays only what is plainly asked: %s", (text, paid) => {
  const { calls } = nextStep(
    [{ role: "user", content: [{ type: "text", text }] }],
    ["refund_order"],
  );
  expect(calls.map(({ input }) => `${input.amount} ${input.orderId}`)).toEqual(paid);
});
