import { afterAll, beforeAll, expect, test } from "vitest";
import { startGateway } from "../../test/support/gateway.ts";
import { newKey, newProgram } from "../../test/support/model/programs.ts";
import { startProvider } from "../../test/support/model/provider.ts";
import { callsOf, RECORDINGS, SYSTEM_PROMPT, TOOLS } from "./recordings.ts";

let gateway;
let provider;
beforeAll(async () => {
  provider = await startProvider();
  const assistant = {
    model: provider.settings,
    tools: [{ name: "any", match: "*", effect: "external-write" }],
  };
  const permissions = [
    { action: "open", resourceType: "conversation" },
    { action: "execute", resourceType: "tool" },
  ];
  const bundle = { version: 1, agents: { assistant }, roles: { support: { permissions } } };
  gateway = await startGateway({ bundle, vars: provider.vars });
});
afterAll(() => Promise.all([gateway.stop(), provider.stop()]));

test("there are 100 conversations", () => expect(RECORDINGS).toHaveLength(100));

test.each(RECORDINGS)(
  "task $task, trial $trial passes through intact",
  async ({ trial, messages }) => {
    const key = await newKey(gateway);
    const replies = messages.filter(({ role }) => role === "assistant");
    const script = provider.script(replies.map((it) => ({ text: it.content, calls: callsOf(it) })));
    const program = newProgram(key, { api: "chat", stream: trial % 2 === 1 }, script, {
      tools: TOOLS,
    });

    const history = [{ role: "system", content: SYSTEM_PROMPT }];
    for (const message of messages) {
      if (message.role === "assistant") {
        program.history = [...history];
        const { text, calls } = await program.ask();
        expect(script.last.body.messages).toEqual(history);
        expect({ text, calls }).toEqual({ text: message.content ?? "", calls: callsOf(message) });
      }
      history.push(message);
    }

    const sent = script.last.body.messages.filter(({ role }) => role === "tool");
    await expect
      .poll(async () => (await key.story()).filter((it) => it.includes("executed")), {
        timeout: 15_000,
      })
      .toHaveLength(sent.length);
  },
);
