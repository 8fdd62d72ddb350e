import { expect, test } from "vitest";
import { EMPTY, withFrame, withPendingAfter } from "../../src/sdk/client/snapshot.ts";
import { prependPage } from "../../src/sdk/client/turns.ts";

const call = { tool: "refund_order", toolCallId: "call_0", input: { amount: 240 } };
const question = { type: "tool_authorization", ...call, authorizationId: "a", expiresInSeconds: 9 };

function after(...bodies) {
  return bodies
    .map((body, index) => ({ ...body, seq: index + 1, runId: "run", iteration: 1 }))
    .reduce((snapshot, frame) => withPendingAfter(withFrame(snapshot, frame), frame, 1000), EMPTY);
}

test("a countdown does not depend on the gateway's and the device's clocks agreeing", () => {
  const { pending } = after({ ...question, expiresAt: "2040-01-01T00:00:00Z" });
  expect(pending[0].deadline).toBe(10_000);
});

test("an agent that emits no signal still has its approval requests settled", () => {
  const result = { type: "tool_result", ...call, output: "ok", isError: false };
  expect(after(question, result)).toMatchObject({
    pending: [],
    turns: [{ parts: [{ verdict: { allowed: true } }] }],
  });
  expect(after(question, { type: "done", text: "" }).pending).toEqual([]);
});

test("a call shows the input that was asked about, not what the model wrote", () => {
  const { turns } = after({ type: "tool_call", ...call, input: { amount: "240" } }, question);
  expect(turns[0].parts).toMatchObject([{ input: { amount: 240 }, authorizationId: "a" }]);
});

test("text shows once, streamed or not", () => {
  const done = { type: "done", text: "Hello" };
  const streamed = after({ type: "text", text: "Hel" }, { type: "text", text: "lo" }, done);
  expect(streamed.turns[0].parts).toMatchObject([{ text: "Hello" }]);
  expect(after(done).turns).toEqual(streamed.turns);
});

test("a run that straddles two pages of the transcript is one turn", () => {
  const { turns } = after({ type: "text", text: "later" });
  const page = [
    { role: "user", runId: "old", iteration: 1, text: "first" },
    { role: "user", runId: "run", iteration: 1, text: "second" },
    { role: "assistant", runId: "run", iteration: 1, text: "sooner" },
  ];
  expect(prependPage({ messages: page, runs: [] }, turns)).toMatchObject([
    { prompt: "first" },
    { prompt: "second", state: "running", parts: [{ text: "sooner" }, { text: "later" }] },
  ]);
});
