import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { startPuppetBackend } from "../support/puppet-backend.ts";
import { runWith } from "../support/run.ts";
import { newChat, SHOP_TOOLS, shopBundle } from "../support/shop.ts";

let gateway: Gateway;
let backend: Awaited<ReturnType<typeof startPuppetBackend>>;
beforeAll(async () => {
  backend = await startPuppetBackend();
  const frames = { url: backend.url, protocol: "frames" };
  const tools = [...SHOP_TOOLS, { name: "search", effect: "read", runsAt: "provider" }];
  const emitting = (...types) => ({ backend: frames, emit: ["tool_authorization", ...types] });
  const bundle = shopBundle({
    assistant: { backend: frames, tools },
    whole: { backend: frames, stream: false },
    calls: emitting("text", "tool_call", "done"),
    results: emitting("text", "tool_result", "done"),
    words: emitting("text", "done"),
    silent: emitting("tool_call", "tool_result"),
  });
  gateway = await startGateway({ bundle });
});
afterAll(async () => {
  await gateway.stop();
  backend.stop();
});

async function open(agent = "assistant") {
  const chat = await newChat(gateway, agent);
  async function say(text) {
    // A new one each time, since Node closes a socket whose `done` frame is over 4 MB.
    (await chat.socket()).send({ type: "message", text });
    return backend.nextTurn();
  }
  async function finish(turn, ...events) {
    turn.send(...events, { type: "done" });
    await expect
      .poll(async () => (await chat.transcript()).runs.at(-1).state, { timeout: 20_000 })
      .toBe("done");
  }
  return { chat, say, finish };
}

const found = (json) =>
  ["INPUT", "OUTPUT", "TEXT"].filter((it) => JSON.stringify(json).includes(it));

describe("what `emit` hides", () => {
  test.for([
    ["assistant", ["INPUT", "OUTPUT", "TEXT"]],
    ["whole", ["INPUT", "OUTPUT", "TEXT"]],
    ["calls", ["INPUT", "TEXT"]],
    ["results", ["OUTPUT", "TEXT"]],
    ["words", ["TEXT"]],
    ["silent", ["INPUT", "OUTPUT"]],
  ])("is in the history of %s, whose transcript has only %j", async ([agent, shown]) => {
    const { chat, say, finish } = await open(agent);
    const turn = await say("first");
    const run = runWith(gateway, turn.runToken, agent);
    await run.discover();
    const call = run.attempt("lookup_order", { id: "INPUT" });
    await call.ask();
    await call.report("OUTPUT");
    const result = { type: "tool_result", toolCallId: call.toolCallId, output: "OUTPUT" };
    await finish(turn, result, { type: "text", text: "TEXT" });

    expect(found(await chat.transcript())).toEqual(shown);
    expect(found((await say("second")).body)).toEqual(["INPUT", "OUTPUT", "TEXT"]);
  });

  test("leaves the input that a person was asked about, and no denial for a call that ran", async () => {
    const chat = await newChat(gateway, "words");
    await chat.socket();
    const run = await chat.attach();
    const call = run.attempt("refund_order", { amount: 240 });
    const { authorizationId } = await call.ask();
    await chat.answer(authorizationId);
    await call.ask();
    await call.report("OUTPUT");
    await run.end();
    const [message, ...others] = (await chat.transcript()).messages;
    expect(message).toMatchObject({ authorizationId, input: { amount: 240 } });
    expect([message.output, message.isError, others]).toEqual([undefined, undefined, []]);
  });
});

describe("after a turn of over 8 MiB", () => {
  const ids = Array.from({ length: 45 }, (_, n) => `call-${n}`);
  const call = (toolCallId) => ({ type: "tool_call", tool: "search", toolCallId, input: {} });
  const result = (id) => ({ type: "tool_result", toolCallId: id, output: id.padEnd(200_000) });
  const TURNS = {
    "one call after another": () => ids.flatMap((id) => [call(id), result(id)]),
    "all calls at once": () => [...ids.map(call), ...ids.map(result)],
  };

  test.for(Object.keys(TURNS))("of %s, each result is on one page", async (shape) => {
    const { chat, say, finish } = await open();
    await finish(await say("first"), ...TURNS[shape]());

    const pages = [await chat.transcript()];
    while (pages[0].earlier) pages.unshift(await chat.transcript(`&before=${pages[0].earlier}`));
    const calls = pages.flatMap(({ messages }) => messages).filter(({ role }) => role === "tool");
    expect(calls.map(({ output }) => output?.trim?.())).toEqual(ids);
    for (const page of pages) expect(JSON.stringify(page).length).toBeLessThan(8.1 * 2 ** 20);
  });

  const text = { type: "text", text: "x".repeat(100_000) };
  test.for([
    ["results", TURNS["one call after another"], "call-44"],
    ["text", () => [...ids.flatMap(() => [text, text]), { type: "text", text: "END" }], "END"],
  ])("of %s, the backend gets its end and the turns around it, and is told", async (row) => {
    const [, events, end] = row;
    const { say, finish } = await open();
    const first = await say("first");
    expect(first.headers["countersign-history"]).toBeUndefined();
    await finish(first, { type: "text", text: "hello" });
    await finish(await say("second"), ...events());

    const { body, headers } = await say("third");
    const asked = body.messages.filter(({ role }) => role === "user");
    expect(asked.map(({ text }) => text)).toEqual(["first", "second", "third"]);
    expect(body.messages[3].text.slice(0, 200)).toContain("limit of 8 MiB");
    expect(JSON.stringify(body.messages.at(-2)).includes(end)).toBe(true);
    expect(headers["countersign-history"]).toBe("truncated");
  });
});
