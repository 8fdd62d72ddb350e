import { describe, expect, test } from "vitest";
import { WAYS } from "../../support/model/programs.ts";
import { DENIED, lookup, refund, useModelShop } from "../../support/model/shop.ts";
import { USAGE } from "../../support/model/wire.ts";

const shop = useModelShop();

describe.each(WAYS)("$api, streamed: $stream", (way) => {
  test("a hidden tool is not offered, a free call runs, and a gated one waits for its approval", async () => {
    const { program, script, owner, requests, story } = await shop.start(way, [
      { thinking: "First the order.", text: "Let me look.", calls: [lookup()] },
      { calls: [refund(240)] },
      { text: "Refunded." },
    ]);
    const answer = program.say("Refund A-1.");
    const [request] = await requests();
    expect(request).toMatchObject({ tool: "refund_order", input: { amount: 240 } });
    expect(program.ran).toEqual([["lookup_order", { id: "A-1" }]]);

    await owner.answer(request.authorizationId);
    expect((await answer).text).toBe("Refunded.");
    expect(program.ran[1]).toEqual(["refund_order", { amount: 240 }]);
    expect(script.last.tools).toEqual(["lookup_order", "refund_order"]);
    await expect
      .poll(async () => (await story()).filter((it) => it.startsWith("refund")))
      .toEqual(
        ["requested", "approved", "allowed", "executed:succeeded"].map(
          (it) => `refund_order ${it}`,
        ),
      );
  });

  test("after a denial the model carries on within the same reply, and is shown that round ever after", async () => {
    const { program, script, owner, requests } = await shop.start(way, [
      { thinking: "A refund.", text: "One moment.", calls: [refund(240)] },
      { thinking: "Denied.", text: "I may not." },
      { text: "Goodbye.", calls: [lookup()] },
      { text: "Done." },
    ]);
    const answer = program.say("Refund A-1.");
    await owner.answer((await requests())[0].authorizationId, { allow: false });
    expect(await answer).toMatchObject({
      text: "One moment.\n\nI may not.",
      tokens: 2 * USAGE.output,
    });
    expect(JSON.stringify(program.history)).not.toContain("refund_order");

    await program.say("Thanks.");
    expect(program.ran.map(([name]) => name)).toEqual(["lookup_order"]);
    expect(script.results()).toEqual([DENIED, { ok: true }]);
  });

  test("a reply's calls come together: the edited one as edited, and the denied one not at all", async () => {
    const { program, script, owner, requests, story } = await shop.start(way, [
      { calls: [refund(300), refund(5), refund(240), { name: "delete_customer" }] },
      { text: "Partly done." },
      { text: "Goodbye." },
    ]);
    const answer = program.say("Refund them.");
    const [first, second] = await requests(2);
    await owner.answer(second.authorizationId, { allow: true, input: { amount: 200 } });
    await requests(1);
    expect(await story()).not.toContain("refund_order allowed");
    await owner.answer(first.authorizationId, { allow: false });
    await answer;

    expect(program.ran.map(([, input]) => input)).toEqual([{ amount: 5 }, { amount: 200 }]);
    await program.say("Thanks.");
    expect(script.results()).toEqual([
      DENIED,
      { ok: true },
      { edited: true, note: expect.any(String), input: { amount: 200 }, output: { ok: true } },
      { authorized: false, reason: expect.stringContaining("not in this run's catalog") },
    ]);
  });

  test("after five rounds without a released call, the reply ends with text that says so", async () => {
    const stubborn = Array(5).fill({ calls: [{ name: "delete_customer" }] });
    const { program, script } = await shop.start(way, [...stubborn, { text: "Sorry." }]);
    const reply = await program.say("Delete them.");
    expect(reply.text).toContain("none of the model's tool calls was authorized in 5 rounds");
    expect(reply.end ?? "stop").toMatch(/^(stop|end_turn)$/);
    expect(script.requests).toHaveLength(5);
    expect((await program.say("Why?")).text).toBe("Sorry.");
  });

  test("a reply that must be JSON has only its last round", async () => {
    const { program } = await shop.start(way, [
      { text: '{"step":1}', calls: [{ name: "delete_customer" }] },
      { text: '{"step":2}' },
      { text: '{"step":3}' },
    ]);
    Object.assign(program.settings, program.client.json);
    expect(await program.say("Go.")).toMatchObject({
      text: '{"step":2}',
      tokens: 2 * USAGE.output,
    });
    expect((await program.say("Again.")).text).toBe('{"step":3}');
  });

  test.each([
    [
      "malformed",
      { calls: [refund(5, { input: undefined, text: '{"amount": 5' })] },
      "not valid JSON",
    ],
    [
      "not an object",
      { calls: [refund(5, { input: undefined, text: "[5]" })] },
      "not a JSON object",
    ],
    ["against the schema", { calls: [refund(5, { input: { amount: "5" } })] }, "amount"],
    ["cut off", { calls: [refund(5)], isCutOff: true }, "cut off"],
  ])(
    "arguments that are %s release nothing, and the model is told why",
    async (_, step, reason) => {
      const { program, script, story } = await shop.start(way, [
        step,
        { text: "Sorry." },
        { text: "Bye." },
      ]);
      await program.say("Refund.");
      await program.say("Thanks.");
      expect(program.ran).toEqual([]);
      expect(script.results()).toEqual([
        { authorized: false, reason: expect.stringContaining(reason) },
      ]);
      await expect.poll(story).toEqual(["refund_order denied:invalid_input"]);
    },
  );

  test("a forced hidden tool is refused, and a forced call that is denied is not forced again", async () => {
    const { program, script } = await shop.start(way, [
      { calls: [refund(5, { input: { amount: "x" } })] },
      { text: "Sorry." },
    ]);
    program.hear("Go.");
    await expect(program.ask(program.client.forcing("delete_customer"))).rejects.toMatchObject({
      status: 403,
      message: expect.stringContaining("which the policy hides"),
    });
    expect(script.requests).toEqual([]);
    expect((await program.ask(program.client.forcing("refund_order"))).text).toBe("Sorry.");
    expect(JSON.stringify(script.last.body.tool_choice)).toMatch(/^("auto"|{"type":"auto"})$/);
  });

  test("a result is redacted in every request, also where the history is trimmed or made up", async () => {
    const customer = (id) => ({ calls: [{ name: "find_customer", input: { id }, id: "same" }] });
    const steps = [
      customer(1),
      { text: "One." },
      customer(2),
      { text: "Two." },
      { text: "Three." },
    ];
    const options = { tools: ["find_customer"], mayTrim: true };
    const { program, script } = await shop.start(way, steps, options);
    program.outputOf = (_, { id }) =>
      id === 1 ? '{"name":"A","card":"4242"}' : "The card is 4242.";
    await program.say("First.");
    const length = program.history.length;
    await program.say("Second.");
    const withheld = expect.stringContaining("withheld");
    expect(script.results()).toEqual([{ name: "A" }, withheld]);

    const stranger = await shop.start(way, [{ text: "Hello." }], options);
    stranger.program.history = program.history.slice(0, length);
    await stranger.program.say("Go on.");
    expect(stranger.script.results()).toEqual([{ name: "A" }]);

    program.history.splice(0, length);
    await program.say("Third.");
    expect(script.results()).toEqual([withheld]);
    expect(JSON.stringify([...script.requests, ...stranger.script.requests])).not.toContain("4242");
  });

  test("the provider's error keeps its status, and one in a later round ends the stream as an error", async () => {
    const error = { type: "rate_limit_error", message: "slow down" };
    const send = (response) =>
      response
        .writeHead(429, { "content-type": "application/json", "retry-after": "7" })
        .end(JSON.stringify({ type: "error", error }));
    const first = await shop.start(way, [{ send }]);
    const refused = await first.program.say("Go.").catch((it) => it);
    expect([refused.status, refused.headers.get("retry-after")]).toEqual([429, "7"]);

    const later = await shop.start(way, [
      { text: "Hm.", calls: [{ name: "delete_customer" }] },
      { send },
    ]);
    const failed = await later.program.say("Go.").catch((it) => it);
    expect(failed.message).toContain("slow down");
    expect(failed.status).toBe(way.stream ? undefined : 429);
  });
});
