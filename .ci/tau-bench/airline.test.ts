// The airline example on τ-bench's conversations: offline, through a guard, and through the model proxy.
import { readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { attach } from "../../src/sdk/guard/index.ts";
import { colleague } from "../../test/support/approvals.ts";
import { countersign } from "../../test/support/cli.ts";
import { startGateway } from "../../test/support/gateway.ts";
import { newKey, newProgram } from "../../test/support/model/programs.ts";
import { startProvider } from "../../test/support/model/provider.ts";
import { newChat } from "../../test/support/shop.ts";
import { callsOf, NOW, RECORDINGS, RECORDINGS_FILE, TOOLS } from "./recordings.ts";

const BUNDLE_FILE = "examples/airline/countersign.yaml";

let gateway;
let provider;
let replayed;
beforeAll(async () => {
  const options = ["--bundle", BUNDLE_FILE, "--roles", "support", "--now", NOW, "--json"];
  const { stdout } = await countersign(["test", "--conversations", RECORDINGS_FILE, ...options]);
  replayed = Map.groupBy(JSON.parse(stdout).calls, ({ conversation }) => conversation - 1);

  provider = await startProvider();
  const bundle = parse(readFileSync(BUNDLE_FILE, "utf8"));
  bundle.agents.assistant.model = provider.settings;
  // The gateway's clock is today's, so the rules are given the recordings' time instead.
  for (const rule of bundle.restrictions)
    rule.when = rule.when.replace(/\bnow\b/g, `timestamp("${NOW}")`);
  gateway = await startGateway({ bundle, vars: provider.vars });
});
afterAll(() => Promise.all([gateway.stop(), provider.stop()]));

/** In these recordings, a message has one call, and the next is its result. */
function stepsOf({ messages }) {
  return messages.flatMap((message, at) =>
    callsOf(message).map(({ id, name, text }) => ({
      call: { toolCallId: id, tool: name, input: JSON.parse(text) },
      output: messages[at + 1].content,
    })),
  );
}

test("the example holds 19 of the 40 wrong writes, and 8 of the 62 right ones", () => {
  const comparable = ({ flights, ...input }) => ({
    ...input,
    flights: flights?.map(({ flight_number, date }) => [flight_number, date]),
  });
  const counts = { wrong: 0, wrongHeld: 0, right: 0, rightHeld: 0 };
  for (const [index, recording] of RECORDINGS.entries()) {
    for (const [at, { call, output }] of stepsOf(recording).entries()) {
      if (!/^(book|cancel|send|update)_/.test(call.tool) || output.startsWith("Error")) continue;
      const isRight = recording.expected.some(
        ({ name, kwargs }) =>
          name === call.tool && isDeepStrictEqual(comparable(kwargs), comparable(call.input)),
      );
      const kind = isRight ? "right" : "wrong";
      counts[kind]++;
      if (replayed.get(index)[at].outcome.is !== "free") counts[`${kind}Held`]++;
    }
  }
  expect(counts).toEqual({ wrong: 40, wrongHeld: 19, right: 62, rightHeld: 8 });
});

/** Allows whatever is asked while `work` runs, and returns the rules that asked. */
async function rulesAskingDuring(person, work: Promise<unknown>): Promise<string[]> {
  const rules = [];
  const ended = work.then(() => true);
  while (!(await Promise.race([ended, new Promise((resolve) => setTimeout(resolve, 25))]))) {
    for (const { authorizationId, askedBy } of (await person.inbox()).approvals) {
      if ((await person.answer(authorizationId)).status === 204) rules.push(...askedBy);
    }
  }
  return rules;
}

async function throughGuard(recording) {
  const chat = await newChat(gateway);
  const person = await colleague(gateway, chat.who.tenant, chat.who.sub, chat.who.roles);
  await using run = await attach({ ...chat, url: gateway.url, key: gateway.backendKey });
  await run.discover(TOOLS);
  const asked = [];
  for (const { call, output } of stepsOf(recording)) {
    asked.push(
      await rulesAskingDuring(
        person,
        run.call(call, () => output),
      ),
    );
  }
  return asked;
}

async function throughProxy({ messages }) {
  const key = await newKey(gateway);
  const replies = messages.filter(({ role }) => role === "assistant");
  const script = provider.script(replies.map((it) => ({ text: it.content, calls: callsOf(it) })));
  const program = newProgram(key, { api: "chat", stream: true }, script, { tools: TOOLS });
  const asked = [];
  for (const [at, message] of messages.entries()) {
    if (message.role !== "assistant") continue;
    program.history = messages.slice(0, at);
    const reply = program.ask();
    const rules = await rulesAskingDuring(key.owner, reply);
    expect((await reply).calls).toEqual(callsOf(message));
    if (callsOf(message).length > 0) asked.push(rules);
  }
  return asked;
}

test.each(RECORDINGS.map((it, index) => ({ ...it, index })))(
  "task $task, trial $trial: the replay, a guard and the model proxy agree on every call",
  async (recording) => {
    const offline = (replayed.get(recording.index) ?? []).map(({ outcome }) =>
      outcome.is === "free" ? [] : outcome.askedBy,
    );
    const [guard, proxy] = await Promise.all([throughGuard(recording), throughProxy(recording)]);
    expect({ guard, proxy }).toEqual({ guard: offline, proxy: offline });
  },
);
