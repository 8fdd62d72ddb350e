import { expect, test } from "vitest";
import { runWith } from "../../support/run.ts";
import { END, gateway, input, open, output, STEP, setStage } from "./stage.ts";

setStage();

test("a reused call_0 is asked about afresh, even when its guard overtakes the stream", async () => {
  const { chat, calls, sees, answer, play } = await open("puppet");
  const turn = await play();
  const refund = (amount: number) =>
    turn.run.attempt("refund_order", { amount }, { toolCallId: "call_0" });
  const first = refund(30);
  await first.ask();
  turn.send(STEP, input("call_0", "refund_order", { amount: "30" }));
  await sees("approval-requested");
  await Promise.all([answer(0, true), first.ask(25)]);
  await first.report("paid");
  turn.send(output("call_0", "paid"), { type: "finish-step" });
  await sees("output-available");
  // The stream never shows this one.
  await refund(31).ask();
  await sees("output-available", "approval-requested");
  expect(calls().map(({ input }) => input)).toEqual([{ amount: 30 }, { amount: 31 }]);
  await answer(1, false);
  turn.send(...END);
  await turn.done;

  const next = await play();
  expect(next.body.messages[1].parts.slice(1)).toMatchObject([
    { output: "paid" },
    { state: "output-error", errorText: expect.stringContaining("a person denied") },
  ]);
  expect(JSON.stringify(next.body)).not.toContain("approval");
  next.send(...END);
  await next.done;
  expect(chat.status).toBe("ready");
});

test("a call left open in the history gets its own outcome and its recorded arguments", async () => {
  const { chat, sees, play } = await open("hasty");
  for (const amount of [40, 5]) {
    const turn = await play();
    turn.send(STEP, input("call_0", "refund_order", { amount }));
    const call = turn.run.attempt("refund_order", { amount }, { toolCallId: "call_0" });
    await call.ask(25);
    turn.send(output("call_0", "paid"), ...END);
    await turn.done;
  }
  await sees("output-denied", "output-available");
  const reopened = {
    state: "input-available",
    input: { amount: 999 },
    output: undefined,
    approval: undefined,
  };
  chat.messages = chat.messages.map((message, position) => ({
    ...message,
    id: `saved-${position}`,
    parts: message.parts.map((part) => ("toolCallId" in part ? { ...part, ...reopened } : part)),
  }));
  const { body, send, done } = await play();
  expect([body.messages[1].parts[1], body.messages[3].parts[1]]).toMatchObject([
    { input: { amount: 40 }, errorText: expect.stringContaining("within 500ms") },
    { input: { amount: 5 }, output: "paid" },
  ]);
  send(...END);
  await done;
});

test("a sub-agent's approval request reaches the person, and stays out of the model's history", async () => {
  const { chat, calls, sees, answer, play } = await open("puppet");
  const turn = await play();
  const { runToken } = (await turn.run.post("children", { agent: "helper" })).body;
  const child = runWith(gateway, runToken, "helper");
  await child.discover();
  await child.attempt("refund_order", { amount: 50 }).ask();
  await sees("approval-requested");
  expect(calls()[0].approval.descriptor).toMatchObject({ agent: "helper" });
  await answer(0, false);
  await child.end();
  turn.send(
    { type: "text-start", id: "t" },
    { type: "text-delta", id: "t", delta: "after" },
    ...END,
  );
  await turn.done;
  expect(chat.lastMessage.parts).toMatchObject([{ state: "output-denied" }, { text: "after" }]);

  const next = await play();
  expect(next.body.messages[1].parts).toMatchObject([{ text: "after" }]);
  next.send(...END);
  await next.done;
});

test("an answer that is refused leaves the approval request open on the page", async () => {
  const { sees, answer, play } = await open("puppet");
  const turn = await play();
  await turn.run.attempt("refund_order", { amount: 60 }).ask();
  await sees("approval-requested");
  await expect(answer(0, true, { remember: "1m" })).rejects.toMatchObject({ code: "forbidden" });
  await sees("approval-requested");
  turn.send(...END);
  await sees("output-denied");
});
