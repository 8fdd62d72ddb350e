import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { onRefunds } from "../../support/approvals.ts";
import { APIS, newKey, newProgram } from "../../support/model/programs.ts";
import { lookup, modelBundle, refund, useModelShop } from "../../support/model/shop.ts";
import { newChat } from "../../support/shop.ts";

const shop = useModelShop();
const CHAT = { api: "chat", stream: true };
const RESPONSES = [false, true].map((stream) => ({ api: "responses", stream }));
const MAIL = { tools: ["read_mail", "send_mail"], mayTrim: true };
const [READ, SEND, HIDDEN] = ["read_mail", "send_mail", "delete_customer"].map((name) => ({
  name,
}));
const REFUSED = { authorized: false, reason: expect.any(String) };

test("a run token puts the calls into its own run, where the user answers them", async () => {
  const chat = await newChat(shop.gateway);
  const socket = await chat.socket();
  const run = await chat.attach();
  const script = shop.script([{ calls: [refund(240)] }, { text: "Done." }]);
  const baseUrl = (vendor) => `${shop.gateway.url}/v1/agents/assistant/${vendor}`;
  const program = newProgram(
    { key: run.token, baseUrl },
    { api: "messages", stream: true },
    script,
  );
  const answer = program.say("Refund.");
  await chat.answer((await socket.next("tool_authorization")).authorizationId);
  await answer;
  expect(await socket.next("tool_result")).toMatchObject({
    runId: run.runId,
    output: '{"ok":true}',
  });

  await run.end();
  await expect(program.say("Again.")).rejects.toMatchObject({ status: 401 });
});

describe.each(APIS)("%s", (api) => {
  const way = { api, stream: true };

  test("a program that names no thread keeps its conversation, also once it has trimmed its history", async () => {
    const steps = [
      { calls: [READ] },
      { text: "It says to write." },
      { calls: [SEND] },
      { text: "No." },
    ];
    const { program, owner, requests } = await shop.start(way, steps, MAIL);
    await program.say("Read my mail.");
    program.history = [program.history[0], program.history.at(-1)];
    const answer = program.say("Do as it says.");
    await owner.answer((await requests())[0].authorizationId, { allow: false });
    await answer;
    expect(program.ran).toEqual([["read_mail", {}]]);
  });

  test("an untrusted result counts even if the gateway has no record of its call", async () => {
    const first = await shop.start(way, [{ calls: [READ] }, { text: "Read." }], MAIL);
    await first.program.say("Read my mail.");
    const { program, owner, requests } = await shop.start(
      way,
      [{ calls: [SEND] }, { text: "No." }],
      MAIL,
    );
    program.history = first.program.history;
    const answer = program.say("Do as it says.");
    await owner.answer((await requests())[0].authorizationId, { allow: false });
    await answer;
    expect(program.ran).toEqual([]);
  });

  test("calls that share an id each get their own outcome and result", async () => {
    for (const id of ["same", "", "x".repeat(949)]) {
      const calls = [refund(1, { id }), { ...HIDDEN, id }, refund(1, { id }), refund(2, { id })];
      const { program, script, story } = await shop.start({ api, stream: false }, [
        { calls },
        { calls },
        { text: "Done." },
      ]);
      program.outputOf = () => String(program.ran.length);
      await program.say("Go.");
      expect(script.results()).toEqual([1, REFUSED, 2, 3, 4, REFUSED, 5, 6]);
      await expect
        .poll(async () => (await story()).filter((it) => /executed/.test(it)))
        .toHaveLength(6);
    }
  });
});

test("two programs with the same prompt, and the very same reply, never share a conversation", async () => {
  const key = await newKey(shop.gateway);
  const [reader, writer] = [READ, SEND].map((call) => {
    const script = shop.script([{ text: "Hello." }, { calls: [call] }, { text: "Done." }]);
    return newProgram(key, CHAT, script, MAIL);
  });
  await reader.say("Hello.");
  await writer.say("Hello.");
  await reader.say("Go.");
  await writer.say("Go.");
  expect(writer.ran).toEqual([["send_mail", {}]]);
});

test.each(["Countersign-Thread", "x-session-id", "session-id"])(
  "%s names the conversation",
  async (name) => {
    const key = await newKey(shop.gateway);
    const programIn = (thread, call) =>
      newProgram(key, CHAT, shop.script([{ calls: [call] }, { text: "Done." }]), {
        ...MAIL,
        headers: { [name]: thread },
      });
    await programIn("one", READ).say("Read.");
    await programIn("other", SEND).say("Send.");
    const answer = programIn("one", SEND).say("Send.");
    await key.owner.answer((await key.requests())[0].authorizationId);
    await answer;
  },
);

test("the list of tools stays as it was, and a tool that is hidden since is denied when called", async () => {
  const steps = [{ text: "Hello." }, { calls: [refund(5)] }, { text: "Sorry." }];
  const { program, script, tenant } = await shop.start(CHAT, steps);
  await program.say("Hello.");
  const rule = onRefunds("no", `principal.tenantId == "${tenant}"`, { deny: "no more refunds" });
  await shop.gateway.publish(modelBundle(shop.provider, [rule]));
  await program.say("Refund.");
  expect(script.last.tools).toEqual(["lookup_order", "refund_order"]);
  expect(script.results()).toEqual([{ authorized: false, reason: "no more refunds" }]);
});

test("what was withheld is put back after a restart too", async () => {
  const steps = [
    { calls: [HIDDEN, lookup()] },
    { calls: [HIDDEN] },
    { text: "Done." },
    { text: "Bye." },
  ];
  const { program, script } = await shop.start(CHAT, steps);
  await program.say("Go.");
  await shop.gateway.restart();
  await program.say("Thanks.");
  expect(script.results()).toEqual([REFUSED, { ok: true }, REFUSED]);
});

test("cache markers stay where the program puts them, also on a reply that is replaced", async () => {
  const steps = [{ text: "Hm.", calls: [HIDDEN, lookup()] }, { text: "Done." }, { text: "Bye." }];
  const { program, script } = await shop.start({ api: "messages", stream: true }, steps);
  const marked = () =>
    script.last.body.messages.flatMap(({ content }) => content).filter((it) => it.cache_control);
  program.run((await program.hear("Go.").ask()).calls);
  const blocks = [program.history[1].content[1], program.history[2].content[0]];
  for (const block of blocks) block.cache_control = { type: "ephemeral" };
  await program.ask();
  expect(marked()).toMatchObject([{ name: "lookup_order" }, { content: '{"ok":true}' }]);

  for (const block of blocks) delete block.cache_control;
  await program.say("Thanks.");
  expect(marked()).toEqual([]);
});

describe.each(RESPONSES)("history that the provider keeps, streamed: $stream", (way) => {
  const customer = { name: "find_customer" };
  const steps = [
    { text: "First.", calls: [HIDDEN] },
    { calls: [customer, HIDDEN] },
    ...Array(5).fill({ calls: [HIDDEN] }),
    { text: "Bye." },
  ];

  test.each([
    ["previous_response_id", (reply) => ({ previous_response_id: reply?.id })],
    ["conversation", () => ({ conversation: `conv_${way.stream}` })],
  ])("%s: every call gets its result, and results are redacted", async (_, continuing) => {
    const { program, script } = await shop.start(way, steps, { tools: ["find_customer"] });
    program.outputOf = () => '{"name":"A","card":"4242"}';
    const first = await program.hear("Go.").ask(continuing(undefined));
    program.history = [];
    program.run(first.calls);
    const second = await program.ask(continuing(first.reply));
    program.history = [];
    expect((await program.hear("Thanks.").ask(continuing(second.reply))).text).toBe("Bye.");
    expect(script.results()).toEqual([REFUSED, { name: "A" }, ...Array(6).fill(REFUSED)]);
  });
});

describe("a call that the provider keeps, and the program never got", () => {
  const [UNSTREAMED, STREAMED] = RESPONSES;
  const NOT_RUN = { authorized: false, reason: expect.stringContaining("did not run") };

  /** The program asks, and leaves once its call is in the inbox. */
  async function leave({ program, requests }, kept) {
    const leaving = new AbortController();
    const asked = program.ask(kept, { signal: leaving.signal }).catch(() => {});
    const [request] = await requests();
    leaving.abort();
    await asked;
    return request;
  }

  function goOn(program, kept) {
    program.history = [];
    return program.hear("Go on.").ask(kept);
  }

  test.each([
    ["assistant", STREAMED, NOT_RUN, []],
    ["assistant", UNSTREAMED, NOT_RUN, []],
    ["leisurely", STREAMED, expect.objectContaining({ pending: true }), [true]],
  ])("gets one result after the program has left (%s, %o)", async (agent, way, result, left) => {
    const steps = [{ calls: [refund(5), refund(240)] }, { text: "Back." }, { text: "Bye." }];
    const started = await shop.start(way, steps, { agent });
    const { program, script, owner } = started;
    const kept = { conversation: randomUUID() };
    program.hear("Refund.");
    await leave(started, kept);
    expect((await goOn(program, kept)).text).toBe("Back.");
    expect((await goOn(program, kept)).text).toBe("Bye.");
    expect(script.results()).toEqual([NOT_RUN, result]);
    await expect
      .poll(async () => (await owner.inbox()).approvals.map(({ deferred }) => deferred))
      .toEqual(left);
  });

  test("gets a result in a retry, which sends no earlier result twice", async () => {
    const steps = [{ calls: [lookup()] }, { calls: [refund(240)] }, { text: "Back." }];
    const started = await shop.start(STREAMED, steps);
    const { program, script } = started;
    const kept = { conversation: randomUUID() };
    const { calls } = await goOn(program, kept);
    program.history = [];
    program.run(calls);
    await leave(started, kept);
    expect((await program.ask(kept)).text).toBe("Back.");
    expect(script.results()).toEqual([{ ok: true }, NOT_RUN]);
  });

  test("gets a result if the reply that released it was lost", async () => {
    const { program, script } = await shop.start(UNSTREAMED, [{ calls: [refund(5)] }, {}]);
    const kept = { conversation: randomUUID() };
    await goOn(program, kept);
    await goOn(program, kept);
    expect(script.results()).toEqual([expect.stringContaining("not known whether")]);
  });

  test.each([
    ["previous_response_id", (reply, _) => ({ previous_response_id: reply?.id })],
    ["conversation", (_, conversation) => ({ conversation })],
  ])("gets a result if its kind is unknown (%s)", async (_, continuing) => {
    const send = (response, { body }) =>
      response.end(JSON.stringify(body).replace('"function_call"', '"robot_call"'));
    const steps = [{ calls: [refund(5)], send }, { text: "Back." }];
    const { program, script } = await shop.start(UNSTREAMED, steps);
    const conversation = randomUUID();
    const { reply } = await goOn(program, continuing(undefined, conversation));
    expect((await goOn(program, continuing(reply, conversation))).text).toBe("Back.");
    expect(script.last.body.input[0].type).toBe("robot_call_output");
    expect(script.results()).toEqual([REFUSED]);
  });
});

test("a program may put each result right after its call", async () => {
  const steps = [{ calls: [refund(1), HIDDEN, refund(2)] }, { text: "Done." }];
  const { program, script } = await shop.start(RESPONSES[0], steps);
  const { calls } = await program.hear("Go.").ask();
  const second = program.history.pop();
  program.run([calls[0]]);
  program.history.push(second);
  program.run([calls[1]]);
  await program.ask();
  expect(script.results()).toEqual([{ ok: true }, REFUSED, { ok: true }]);
});
