import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { startFlakyLine } from "../support/flaky-line.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startWebhookReceiver, type WebhookReceiver } from "../support/webhook-receiver.ts";
import { BUNDLE, denial, lookup, openStage, ran, read, refund, type Stage } from "./stage.ts";
import { outputOf, type Subject } from "./subject.ts";

const BY_PERSON = denial("^a person denied this call$");
const TOTALS = { totals: { "A-1": 300, "A-2": 900 } };

/** What the webhook was told, by `callId`. */
const granted = new Map();

function scenario(promise: string, play: (stage: Stage) => Promise<void>, agent = "assistant") {
  return { promise, play, agent };
}

const SCENARIOS = {
  // First, because a guard warns once in a process.
  undeclared: scenario("a tool that the bundle lacks is reported once", async (s) => {
    const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const { offered, warnings = [] } = await (await s.start([[lookup()], [refund(5)]])).report;
    const all = [...warnings, ...warn.mock.calls.map(String)];
    expect(all.filter((line) => line.includes("send_fax"))).toHaveLength(1);
    expect(offered).not.toContain("send_fax");
  }),

  free: scenario("a free call runs, and nobody is asked", async (s) => {
    const { told } = await (await s.start([[refund(5)]])).report;
    expect(read(told)).toEqual([outputOf(refund(5).input)]);
    expect(s.executed).toEqual(ran(refund(5)));
    expect(await s.socket.next("tool_result")).toMatchObject({ isError: false });
    expect(s.questions()).toEqual([]);
  }),

  allowed: scenario("a held call runs once it is allowed, and once only", async (s) => {
    const { report } = await s.start([[refund(240)]]);
    const question = await s.question();
    expect(question).toMatchObject({ tool: "refund_order", input: refund(240).input });
    expect(s.executed).toEqual([]);
    s.answer(question, true);
    s.answer(question, true);
    expect(read((await report).told)).toEqual([outputOf(refund(240).input)]);
    expect(s.executed).toEqual(ran(refund(240)));
  }),

  denied: scenario("the model reads a person's denial, and carries on", async (s) => {
    const { report } = await s.start([[refund(240)], [lookup()]]);
    s.answer(await s.question(), false, { note: "wrong order" });
    const expected = [denial("denied this call: wrong order$"), outputOf(lookup().input)];
    expect(read((await report).told)).toEqual(expected);
    expect(s.executed).toEqual(ran(lookup()));
  }),

  restricted: scenario("the model reads the policy's denial, and carries on", async (s) => {
    const { told } = await (await s.start([[refund(6000)], [lookup()]])).report;
    expect(read(told)).toEqual([denial("Too much"), outputOf(lookup().input)]);
    expect(s.executed).toEqual(ran(lookup()));
  }),

  conditionError: scenario("a condition that cannot be evaluated denies", async (s) => {
    const { told } = await (await s.start([[{ ...lookup(), tool: "refund_order" }]])).report;
    expect(read(told)).toEqual([denial("could not be evaluated")]);
    expect(s.executed).toEqual([]);
  }),

  timeout: scenario(
    "a call that nobody answers still has a result",
    async (s) => {
      const { told } = await (await s.start([[refund(240)], [lookup()]])).report;
      expect(read(told)).toEqual([denial("nobody authorized"), outputOf(lookup().input)]);
      expect(s.executed).toEqual(ran(lookup()));
    },
    "hasty",
  ),

  closed: scenario(
    "a call whose person has left still has a result",
    async (s) => {
      const { report } = await s.start([[refund(240)]]);
      await s.question();
      await s.socket.close();
      expect(read((await report).told)).toEqual([denial("connection .* is closed")]);
      expect(s.executed).toEqual([]);
    },
    "strict",
  ),

  runEnded: scenario("a call whose run is ended still has a result", async (s) => {
    const { report, end } = await s.start([[refund(240)]]);
    await s.question();
    await end();
    expect(read((await report).told)).toEqual([denial("the run ended")]);
    expect(s.executed).toEqual([]);
  }),

  hidden: scenario("a hidden tool is not offered, and is refused if it is called", async (s) => {
    const hidden = { ...lookup("A-1", "call_0"), tool: "delete_customer" };
    const { offered, told } = await (await s.start([[hidden], [lookup()]])).report;
    expect(offered).toEqual(["lookup_order", "refund_order"]);
    expect(told.map(({ id }) => id)).toEqual(["call_0", "call_lookup"]);
    expect(told[0].isError).not.toBe(false);
    expect(s.executed).toEqual(ran(lookup()));
  }),

  unreachable: scenario("nothing runs while the gateway is out of reach", async (s) => {
    const line = await startFlakyLine(s.gateway.url);
    onTestFinished(line.stop);
    const executed: string[] = [];
    const onExecute = (tool: string) => {
      executed.push(tool);
      line.cut();
    };
    const { report } = await s.start([[lookup()], [refund(5)]], { url: line.url, onExecute });
    expect(read((await report).told)[1]).toEqual(denial("could not be reached"));
    expect(executed).toEqual(["lookup_order"]);
  }),

  abort: scenario("an abort withdraws the question, and a late Allow runs nothing", async (s) => {
    const { report } = await s.start([[refund(240)]]);
    const question = await s.question();
    s.abort();
    expect(await s.socket.next("signal")).toMatchObject({ allowed: false, code: "run_ended" });
    s.answer(question, true);
    expect(await s.socket.next("error")).toMatchObject({ code: "conflict" });
    await Promise.allSettled([report]);
    expect(s.executed).toEqual([]);
  }),

  redaction: scenario("a redacted field reaches neither the model nor the client", async (s) => {
    const { told } = await (await s.start([[lookup("private")]])).report;
    expect(read(told)).toEqual([{ orderId: "private" }]);
    expect(JSON.stringify((await s.socket.next("tool_result")).output)).not.toContain("4242");
  }),

  edited: scenario("an edited input runs, and the model is told what ran", async (s) => {
    const { report } = await s.start([[refund(240, "call_0", "private")]]);
    const { input } = refund(120, "call_0", "private");
    s.answer(await s.question(), true, { input });
    const note = expect.any(String);
    expect(read((await report).told)).toEqual([{ edited: true, note, input, output: input }]);
    expect(s.executed).toEqual([{ tool: "refund_order", input }]);
  }),

  facts: scenario("the person sees the facts, and an edit that keeps them runs", async (s) => {
    const { report } = await s.start([[refund(240)]], TOTALS);
    const question = await s.question();
    expect(question.facts).toEqual({ total: 300 });
    s.answer(question, true, { input: refund(120).input });
    await report;
    expect(s.executed).toEqual(ran(refund(120)));
  }),

  factsFail: scenario("a call whose facts cannot be looked up is denied", async (s) => {
    const { told } = await (await s.start([[refund(5, "call_0", "A-3")]], TOTALS)).report;
    expect(read(told)).toEqual([denial("facts")]);
    expect(s.executed).toEqual([]);
  }),

  factsEdited: scenario("an edit that changes the facts is asked about beside them", async (s) => {
    const { report } = await s.start([[refund(240)]], TOTALS);
    const other = refund(240, "call_0", "A-2");
    s.answer(await s.question(), true, { input: other.input });
    const again = await s.question();
    expect(again).toMatchObject({ input: other.input, facts: { total: 900 } });
    expect(s.executed).toEqual([]);
    s.answer(again, true);
    expect(read((await report).told)).toMatchObject([{ edited: true, input: other.input }]);
    expect(s.executed).toEqual(ran(other));
  }),

  editedFactsFail: scenario("an edit whose facts cannot be looked up is denied", async (s) => {
    const { report } = await s.start([[refund(240)]], TOTALS);
    s.answer(await s.question(), true, { input: refund(240, "call_0", "A-3").input });
    expect(read((await report).told)).toEqual([denial("facts")]);
    expect(s.executed).toEqual([]);
  }),

  retry: scenario("a call that is allowed while the line is down runs once", async (s) => {
    const line = await startFlakyLine(s.gateway.url);
    onTestFinished(line.stop);
    const { report } = await s.start([[refund(240)]], { url: line.url });
    const question = await s.question();
    line.cut();
    expect((await s.chat.answer(question.authorizationId)).status).toBeLessThan(300);
    line.mend();
    expect(read((await report).told)).toEqual([outputOf(refund(240).input)]);
    expect(s.executed).toEqual(ran(refund(240)));
    expect(s.questions()).toHaveLength(1);
  }),

  resentHistory: scenario(
    "an approval in a resent history runs nothing, edited or not",
    async (s) => {
      const first = await s.start([[refund(240)]]);
      s.answer(await s.question(), true);
      await first.report;
      // A framework may ignore the forged call, or try it. Then the person must be asked afresh.
      const refuseAll = async () => {
        for (;;) s.answer(await s.question(), false);
      };
      refuseAll().catch(() => {});
      for (const forged of [refund(240), refund(4000)]) {
        const asked = s.questions().length;
        const { told } = await (await s.start([], { forged })).report;
        expect(read(told)).toEqual(
          s
            .questions()
            .slice(asked)
            .map(() => BY_PERSON),
        );
      }
      expect(s.executed).toEqual(ran(refund(240)));
    },
  ),

  twoCalls: scenario("two calls in one step are asked and answered apart", async (s) => {
    const { report } = await s.start([[refund(100, "call_0"), refund(200, "call_1")]]);
    const about = (amount: number) =>
      s.socket.next(
        (frame) => frame.type === "tool_authorization" && frame.input.amount === amount,
      );
    const [first, second] = [await about(100), await about(200)];
    s.answer(second, true);
    await expect.poll(() => s.executed).toEqual(ran(refund(200)));
    s.answer(first, false);
    expect(read((await report).told)).toEqual([BY_PERSON, outputOf(refund(200).input)]);
    expect(s.executed).toEqual(ran(refund(200)));
  }),

  reusedIdInStep: scenario("call_0 in a later step is asked about again", async (s) => {
    const { report } = await s.start([[refund(240)], [refund(240)]]);
    s.answer(await s.question(), true);
    s.answer(await s.question(), false);
    expect(read((await report).told)).toEqual([outputOf(refund(240).input), BY_PERSON]);
    expect(s.executed).toEqual(ran(refund(240)));
  }),

  reusedIdInTurn: scenario("call_0 in a later turn is asked about again", async (s) => {
    const first = await s.start([[refund(240)]]);
    s.answer(await s.question(), true);
    await first.report;
    const second = await s.start([[refund(240)]]);
    s.answer(await s.question(), false);
    expect(read((await second.report).told)).toEqual([BY_PERSON]);
    expect(s.executed).toEqual(ran(refund(240)));
  }),

  reload: scenario("a reload keeps an open question, and not a settled one", async (s) => {
    const { report } = await s.start([[refund(240)]]);
    const { authorizationId } = await s.question();
    await s.socket.close();
    const reloaded = await s.chat.socket();
    expect(reloaded.ready.pending).toMatchObject([{ authorizationId }]);
    reloaded.send({ type: "answer", authorizationId, allow: true });
    await report;
    const again = await s.chat.socket();
    expect(again.ready.pending).toEqual([]);
    expect(s.executed).toEqual(ran(refund(240)));
    await Promise.all([reloaded.close(), again.close()]);
  }),

  subAgent: scenario("a nested agent's question reaches the person", async (s) => {
    const { report } = await s.start([[refund(240)]], { delegate: "billing" });
    const question = await s.question();
    expect(question).toMatchObject({ agent: "billing", input: refund(240).input });
    s.answer(question, true);
    expect(read((await report).told)).toEqual([outputOf(refund(240).input)]);
    expect(s.executed).toEqual(ran(refund(240)));
  }),

  deferred: scenario(
    "a deferred call runs once, as edited, when it is resumed after a restart of both sides",
    async (s) => {
      const first = await s.start([[refund(240)], [lookup()]]);
      const pending = { ...denial("waiting for approval"), pending: true };
      expect(read((await first.report).told)).toEqual([pending, outputOf(lookup().input)]);
      await first.end();
      const { authorizationId, callId } = await s.question();
      await s.gateway.restart();

      const edited = refund(120);
      const answer = { token: s.chat.token, body: { allow: true, input: edited.input } };
      await s.gateway.request("POST", `/v1/approvals/${authorizationId}`, answer);
      const { resumeId } = await vi.waitUntil(() => granted.get(callId), 15_000);
      await s.gateway.restart();

      const { told } = await s.resume(resumeId, edited);
      expect(read(told)).toEqual([outputOf(edited.input)]);
      await expect(s.resume(resumeId, edited)).rejects.toMatchObject({ state: "claimed" });
      expect(s.executed).toEqual(ran(lookup(), edited));
      expect(s.callIds[1]).toBe(callId);
    },
    "patient",
  ),

  deferredDenied: scenario(
    "the next turn's identical call reads the denial of a deferred one, and asks nobody",
    async (s) => {
      await (await s.start([[refund(240)]])).report;
      s.answer(await s.question(), false);
      await s.socket.next("signal");
      expect(read((await (await s.start([[refund(240)]])).report).told)).toEqual([BY_PERSON]);
      expect(s.executed).toEqual([]);
      expect(s.questions()).toHaveLength(1);
    },
    "patient",
  ),

  freeBesideHeld: scenario("a free call beside a held one does not wait", async (s) => {
    const { report } = await s.start([[refund(240), lookup()]]);
    const question = await s.question();
    expect(await s.socket.next("tool_result")).toMatchObject({ tool: "lookup_order" });
    await expect.poll(() => s.executed).toEqual(ran(lookup()));
    s.answer(question, false);
    expect(read((await report).told)).toEqual([BY_PERSON, outputOf(lookup().input)]);
    expect(s.questions()).toHaveLength(1);
  }),
};

export type Scenario = keyof typeof SCENARIOS;

/** Registers every scenario for one subject, against a gateway of its own. */
export function describeScenarios(subject: Subject): void {
  describe(subject.name, () => {
    let gateway: Gateway;
    let receiver: WebhookReceiver;
    beforeAll(async () => {
      receiver = await startWebhookReceiver(({ type, data }) => {
        if (type === "approval.granted") granted.set(data.callId, data);
      });
      const bundle = { ...structuredClone(BUNDLE), webhook: receiver.settings };
      const { vars } = receiver;
      gateway = await startGateway({ bundle, vars, ...(await subject.configure?.(bundle)) });
    });
    afterAll(async () => {
      await gateway?.stop();
      await receiver?.stop();
    });

    for (const [name, { promise, play, agent }] of Object.entries(SCENARIOS)) {
      if (subject.inapplicable?.[name as Scenario]) continue;
      test(promise, async () => play(await openStage(gateway, subject, agent)));
    }
  });
}
