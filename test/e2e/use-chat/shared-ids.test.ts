import { expect, test } from "vitest";
import { END, input, open, output, STEP, setStage } from "./stage.ts";

setStage();

test.each([
  ["call_0", 0],
  ["call_0", 1],
  ["", 0],
  ["", 1],
])(
  "of two calls under the id %j, number %i is allowed first, and the other denied",
  async (toolCallId, first) => {
    const { calls, sees, answer, play } = await open("puppet");
    const turn = await play();
    const inputs = [{ amount: 30 }, { amount: 31 }];
    turn.send(STEP, ...inputs.map((it) => input(toolCallId, "refund_order", it)));
    const attempts = inputs.map((it) => turn.run.attempt("refund_order", it, { toolCallId }));
    for (const attempt of attempts) await attempt.ask();
    await sees("approval-requested", "approval-requested");

    await Promise.all([answer(first, true), attempts[first].ask(25)]);
    await answer(1 - first, false);
    await attempts[first].report("paid");
    turn.send(output(toolCallId, "paid"), ...END);
    await turn.done;
    expect(calls()[first]).toMatchObject({ input: inputs[first], output: "paid" });
    expect(calls()[1 - first]).toMatchObject({ input: inputs[1 - first], state: "output-denied" });
  },
);

test("a denial goes to the held call, not to a free one under its id that is still running", async () => {
  const { sees, answer, play } = await open("puppet");
  const turn = await play();
  for (const amount of [5, 30]) {
    turn.send(input("call_0", "refund_order", { amount }));
    await turn.run.attempt("refund_order", { amount }, { toolCallId: "call_0" }).ask();
  }
  await sees("input-available", "approval-requested");
  await answer(1, false);
  await sees("input-available", "output-denied");
});

test("a released call whose outcome `emit` hides is not shown as denied", async () => {
  const { calls, sees, answer, play } = await open("quiet");
  const turn = await play();
  const call = turn.run.attempt("refund_order", { amount: 30 });
  await call.ask();
  await sees("approval-requested");
  answer(0, true).catch(() => {});
  await call.ask(25);
  turn.send(...END);
  await turn.done;
  expect(calls()).toMatchObject([{ errorText: expect.stringContaining("may have run") }]);
});
