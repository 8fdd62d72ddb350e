import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { colleague, onRefunds } from "../../support/approvals.ts";
import { newProgram, WAYS } from "../../support/model/programs.ts";
import { modelBundle, refund, useModelShop } from "../../support/model/shop.ts";

const shop = useModelShop();
const [UNSTREAMED, STREAMED] = WAYS;
const THREAD = { headers: { "Countersign-Thread": "night" } };
const PENDING = {
  authorized: false,
  pending: true,
  reason: expect.stringContaining("again later"),
};

const amountsOf = (program) => program.ran.map(([, { amount }]) => amount);

test("a quorum needs other people, and nobody's silence is a denial", async () => {
  const steps = [{ calls: [refund(5000)] }, { text: "Done." }];
  const { program, tenant, owner, requests } = await shop.start(STREAMED, steps);
  const answer = program.say("Refund.");
  const [{ authorizationId }] = await requests();
  await owner.answer(authorizationId);
  for (const name of ["manager-1", "manager-2"]) {
    expect(program.ran).toEqual([]);
    await (await colleague(shop.gateway, tenant, name, ["manager"])).answer(authorizationId);
  }
  await answer;
  expect(amountsOf(program)).toEqual([5000]);

  const hasty = await shop.start(STREAMED, steps, { agent: "hasty" });
  await hasty.program.say("Refund.");
  expect(hasty.program.ran).toEqual([]);
  expect(hasty.script.results()[0].reason).toContain("nobody authorized this call within 1s");
});

describe.each([UNSTREAMED, WAYS.at(-1)])("$api, streamed: $stream", (way) => {
  test("a deferred call is claimed, once, by the same call made later", async () => {
    const again = [{ calls: [refund(240)] }, { text: "Noted." }];
    const steps = [...again, ...again, ...again];
    const { program, script, owner, requests } = await shop.start(way, steps, { agent: "patient" });
    await program.say("Refund.");
    expect(script.results()).toEqual([PENDING]);
    await owner.answer((await requests())[0].authorizationId);

    await program.say("Try again.");
    await program.say("And again.");
    expect(amountsOf(program)).toEqual([240]);
    expect(script.results()).toEqual([PENDING, { ok: true }, PENDING]);
    expect((await requests())[0].repeats.outcome).toBe("succeeded");
  });
});

test("a stream of Responses that must be JSON is kept alive by events, as one response", async () => {
  const steps = [{ text: "Asking.", calls: [refund(240)] }, { text: '{"done":false}' }];
  const started = await shop.start({ api: "responses", stream: true }, steps);
  const { program, key, baseUrl, owner, requests } = started;
  const client = new OpenAI({ apiKey: key, baseURL: baseUrl("openai") });
  const body = { ...program.settings, ...program.client.json, input: "Refund." };
  const events = [];
  const stream = client.responses.stream(body).on("event", (event) => events.push(event));
  const reply = stream.finalResponse();
  const [{ authorizationId }] = await requests();
  const before = events.length;
  await expect.poll(() => events[before]?.type, { timeout: 15_000 }).toBe("response.in_progress");
  await owner.answer(authorizationId, { allow: false });

  const { id, output_text: text } = await reply;
  expect([text, events.map(({ delta }) => delta).join("")]).toEqual(Array(2).fill(steps[1].text));
  expect(events.map((it) => it.sequence_number)).toEqual([...events.keys()]);
  expect(events.filter(({ type }) => type === "response.created")).toMatchObject([
    { response: { id } },
  ]);
});

test("an approved call goes out when its neighbour is deferred", async () => {
  const steps = [{ calls: [refund(240), refund(300)] }, { text: "One is done." }];
  const { program, script, owner, requests } = await shop.start(STREAMED, steps, {
    agent: "patient",
  });
  const answer = program.say("Refund both.");
  await owner.answer((await requests(2))[0].authorizationId);
  await answer;
  expect(amountsOf(program)).toEqual([240]);
  expect(script.results()).toEqual([{ ok: true }, PENDING]);
});

test("the calls of one reply count towards each other's totals, and each is charged once", async () => {
  const credit = (amount) => ({ name: "give_credit", input: { amount } });
  const steps = [
    { calls: [credit(40), credit(41), credit(42)] },
    { calls: [credit(19)] },
    { text: "Done." },
  ];
  const options = { tools: ["give_credit"] };
  const { program, owner, requests, story } = await shop.start(STREAMED, steps, options);
  const answer = program.say("Give credit.");
  const [request] = await requests();
  expect(request.input).toEqual({ amount: 42 });
  await expect.poll(story).toEqual(["give_credit requested"]);
  await owner.answer(request.authorizationId, { allow: false });
  await answer;
  expect(amountsOf(program)).toEqual([40, 41, 19]);
});

test("a call that waited for its neighbour is released on the policy of that moment", async () => {
  const steps = [{ calls: [refund(7), refund(240)] }, { text: "Done." }];
  const { program, script, owner, requests, tenant } = await shop.start(STREAMED, steps);
  const answer = program.say("Refund both.");
  const [{ authorizationId }] = await requests();
  const when = `principal.tenantId == "${tenant}" && input.amount == 7.0`;
  await shop.gateway.publish(
    modelBundle(shop.provider, [onRefunds("no", when, { deny: "not 7" })]),
  );
  await owner.answer(authorizationId);
  await answer;
  expect(amountsOf(program)).toEqual([240]);
  expect(script.results()[0]).toEqual({ authorized: false, reason: "not 7" });
});

test("a program that leaves withdraws its calls, or defers them under deferAfter", async () => {
  for (const [agent, left] of [
    ["assistant", 0],
    ["leisurely", 1],
  ] as const) {
    const steps = [{ calls: [refund(5), refund(240)] }];
    const { program, owner, requests, story } = await shop.start(STREAMED, steps, { agent });
    const leaving = new AbortController();
    const asked = program
      .hear("Refund.")
      .ask({}, { signal: leaving.signal })
      .catch(() => {});
    await requests();
    leaving.abort();
    await asked;
    await expect
      .poll(async () => (await owner.inbox()).approvals.map(({ deferred }) => deferred))
      .toEqual(Array(left).fill(true));
    const ending = left ? [] : ["refund_order denied:run_ended"];
    await expect.poll(story).toEqual(["refund_order requested", ...ending]);
  }
});

test.each(["assistant", "leisurely"])(
  "a retry joins what is pending, and gets the call in place of the request that it repeats (%s)",
  async (agent) => {
    const steps = [{ calls: [refund(240)] }, { text: "Done." }];
    const started = await shop.start(UNSTREAMED, steps, { agent, ...THREAD });
    const { program, script, owner, requests, story } = started;
    const first = newProgram(started, UNSTREAMED, script, THREAD)
      .say("Refund.")
      .catch((it) => it);
    const [{ authorizationId }] = await requests();
    const retried = program.say("Refund.");
    await expect.poll(() => script.requests).toHaveLength(2);

    expect((await owner.answer(authorizationId)).status).toBeLessThan(300);
    await retried;
    expect(amountsOf(program)).toEqual([240]);
    expect(await first).toMatchObject({ status: 403, message: expect.stringContaining("retry") });
    await expect
      .poll(story)
      .toEqual(
        ["requested", "approved", "allowed", "executed:succeeded"].map(
          (it) => `refund_order ${it}`,
        ),
      );
  },
);

const withImage = (url) => ({
  role: "user",
  content: [
    { type: "text", text: "Refund this." },
    { type: "image_url", image_url: { url } },
  ],
});

test.each([
  ["image", (it) => [withImage(`data:,${it}`)]],
  ["large image", (it) => [withImage(`data:,${it.repeat(1_100_000)}`)]],
  ["system prompt", (content) => [{ role: "system", content }, withImage("data:,")]],
])("a request with the same words but another %s is no retry", async (_, historyWith) => {
  const key = await shop.start(UNSTREAMED, [], THREAD);
  const ask = (name, amount) => {
    const program = newProgram(key, UNSTREAMED, shop.script([{ calls: [refund(amount)] }]), THREAD);
    program.history = historyWith(name);
    return program.ask().catch((it) => it);
  };
  const first = ask("a", 240);
  await key.requests();
  const second = ask("b", 300);
  await expect.poll(async () => (await key.story()).length).toBeGreaterThan(1);
  expect(await key.story()).toEqual(Array(2).fill("refund_order requested"));
  for (const it of await key.requests(2)) await key.owner.answer(it.authorizationId);
  expect([(await first).calls, (await second).calls]).toMatchObject([
    [{ text: '{"amount":240}' }],
    [{ text: '{"amount":300}' }],
  ]);
});

test("a retry after a release whose result never came asks again, even past a remembered answer", async () => {
  const steps = [{ calls: [refund(240, { id: "same" })] }];
  const started = await shop.start(STREAMED, steps, THREAD);
  const ask = () => newProgram(started, STREAMED, started.script, THREAD).hear("Refund.").ask();
  const lost = ask();
  const [first] = await started.requests();
  await started.owner.answer(first.authorizationId, { allow: true, remember: "1h" });
  await lost;

  const retried = ask();
  const [second] = await started.requests();
  expect(second.repeats).toEqual({ callId: first.callId, outcome: "unknown" });
  await started.owner.answer(second.authorizationId);
  expect((await retried).calls).toHaveLength(1);
});

test("in observe mode every declared tool is offered and runs, and the log says what would have been", async () => {
  const steps = [{ calls: [refund(240), { name: "delete_customer" }] }, { text: "Done." }];
  const { program, script, tenant } = await shop.start(STREAMED, steps, { agent: "watched" });
  await program.say("Go.");
  expect(script.last.tools).toHaveLength(3);
  expect(program.ran).toHaveLength(2);
  await expect
    .poll(async () =>
      (await shop.gateway.audit(tenant)).filter((it) => it.observed).map((it) => it.kind),
    )
    .toEqual(expect.arrayContaining(["obligation", "denied"]));
});

test("a pause denies the model's calls, and a revoked key ends a waiting request", async () => {
  const { gateway } = shop;
  const administer = (method, path, body?) =>
    gateway.request(method, `/v1/admin${path}`, { token: gateway.adminToken, body });
  const paused = await shop.start(STREAMED, [{ calls: [refund(5)] }, { text: "Paused." }]);
  await administer("PUT", "/pauses/refunds", { reason: "audit", tenantId: paused.tenant });
  await paused.program.say("Refund.");
  expect(paused.script.results()[0].reason).toBe("paused by an operator: audit");

  const revoked = await shop.start(STREAMED, [{ calls: [refund(240)] }, { text: "Revoked." }]);
  const answer = revoked.program.say("Refund.");
  await revoked.requests();
  await administer("DELETE", `/tenants/${revoked.tenant}/keys/${revoked.keyId}`);
  await answer;
  expect([...paused.program.ran, ...revoked.program.ran]).toEqual([]);
  await expect(revoked.program.say("Again.")).rejects.toMatchObject({ status: 401 });
});
