import { expect, test } from "vitest";
import { consumeEvents } from "../../src/server/durable/audit-outbox.ts";
import { auditEvent } from "../support/audit-event.ts";

test("the queue tries again within the 15 minutes that D1 keeps a sealed event, and for 18 hours", async () => {
  const delays = [];
  const messages = Array.from({ length: 100 }, (_, n) => ({
    body: JSON.stringify(auditEvent("acme", "e1")),
    timestamp: new Date(),
    attempts: n + 1,
    retry: ({ delaySeconds }) => delays.push(delaySeconds),
  }));
  const down = {
    prepare() {
      throw new Error("Network connection lost");
    },
  };
  await consumeEvents(down, { messages });
  expect(Math.max(...delays)).toBeLessThan(15 * 60);
  expect(delays.reduce((sum, it) => sum + it)).toBeGreaterThan(18 * 3600);
});
