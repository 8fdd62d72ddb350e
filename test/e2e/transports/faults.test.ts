import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { lookup, ran, refund } from "../../scenarios/stage.ts";
import { type Gateway, startGateway } from "../../support/gateway.ts";
import { AG_UI, AI_SDK } from "./backends.ts";
import { clientPage, useChatPage } from "./pages.ts";
import { openStage } from "./stage.ts";

let gateway: Gateway;
beforeAll(async () => {
  gateway = await startGateway();
});
afterAll(() => gateway?.stop());

describe.for([
  { name: "useChat, with an AI SDK backend", openPage: useChatPage, dialect: AI_SDK },
  { name: "the client, with an AI SDK backend", openPage: clientPage, dialect: AI_SDK },
  { name: "the client, with an AG-UI backend", openPage: clientPage, dialect: AG_UI },
])("$name", (route) => {
  test("an allowed call runs once, across a reconnect and the next turn's history", async () => {
    const s = await openStage(gateway, route);
    const turn = await s.say();
    const step = turn.step(refund(240));
    await s.sees("asking");
    s.line.cut();
    const verdict = s.answer(0, true);
    s.line.mend();
    await Promise.all([verdict, step]);
    turn.end();
    await s.sees("ran");
    expect(await (await s.say()).history()).toEqual({
      calls: 1,
      results: [expect.stringContaining("done")],
    });
    expect(s.executed).toEqual(ran(refund(240)));
  });

  test("two calls in one step are answered apart, and a free one does not wait", async () => {
    const s = await openStage(gateway, route);
    const step = (await s.say()).step(refund(100, "call_0"), refund(200, "call_1"), lookup());
    await s.sees("asking", "asking", "ran");
    await s.answer(1, true);
    await s.sees("asking", "ran", "ran");
    await Promise.all([s.answer(0, false), step]);
    await s.sees("denied", "ran", "ran");
    expect(s.executed).toEqual(ran(lookup(), refund(200)));
  });

  test.for(["step", "turn"])("call_0 in a later %s is asked about again", async (later) => {
    const s = await openStage(gateway, route);
    const turn = await s.say();
    const first = turn.step(refund(240));
    await s.sees("asking");
    await Promise.all([s.answer(0, true), first]);
    await s.sees("ran");
    if (later === "turn") turn.end();
    const second = (later === "turn" ? await s.say() : turn).step(refund(240));
    await s.sees("ran", "asking");
    await Promise.all([s.answer(1, false), second]);
    await s.sees("ran", "denied");
    expect(s.executed).toEqual(ran(refund(240)));
  });

  test.for([
    ["a denial", "a person denied"],
    ["a timeout", "nobody authorized"],
    ["a new message", "a person denied"],
  ])("after %s, the call has a result in the next turn's history", async ([ending, reason]) => {
    const s = await openStage(
      gateway,
      route,
      ending === "a timeout" && { authorizeTimeout: "300ms" },
    );
    const turn = await s.say();
    const ended = turn.step(refund(240)).then(turn.end);
    if (ending !== "a timeout") await s.sees("asking");
    if (ending === "a denial") await s.answer(0, false);
    if (ending !== "a new message") await Promise.all([ended, s.sees("denied")]);
    const results = [expect.stringContaining(reason)];
    expect(await (await s.say()).history()).toEqual({ calls: 1, results });
    expect(s.executed).toEqual([]);
  });

  test("a reload keeps an open request, and shows a settled one as settled", async () => {
    const s = await openStage(gateway, route);
    const step = (await s.say()).step(refund(100, "call_0"), refund(200, "call_1"));
    await s.sees("asking", "asking");
    const settled = s.questionAt(0);
    await s.reload(() => s.chat.answer(settled, "deny"));
    await s.sees("denied", "asking");
    await Promise.all([s.answer(1, true), step]);
    await s.sees("denied", "ran");
    expect(s.executed).toEqual(ran(refund(200)));
  });

  test("a sub-agent's request reaches the person", async () => {
    const s = await openStage(gateway, route);
    const delegated = (await s.say()).delegate(refund(240));
    await s.sees("asking");
    await Promise.all([s.answer(0, true), delegated]);
    await s.sees("ran");
    expect(s.executed).toEqual(ran(refund(240)));
  });

  test("a call of a hidden tool is refused unasked, and the run carries on", async () => {
    const s = await openStage(gateway, route);
    const turn = await s.say();
    await turn.step({ ...lookup(), tool: "delete_customer" });
    await turn.step(lookup());
    await s.sees("denied", "ran");
    expect(s.executed).toEqual(ran(lookup()));
  });
});
