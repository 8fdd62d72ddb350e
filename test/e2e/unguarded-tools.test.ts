import { webSearchTool } from "@openai/agents";
import { jsonSchema, tool } from "ai";
import { guard as guardAi } from "countersign/ai-sdk";
import { attach } from "countersign/guard";
import { guard as guardLc } from "countersign/langchain";
import { guard as guardAgents } from "countersign/openai-agents";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { newChat, shopBundle } from "../support/shop.ts";

const GATED = ["asks", "redacted", "limited", "conditional", "counted"];
const NAMES = [...GATED, "free", "free_for_support", "at_provider"];
const on = (...ids: string[]) => ({ action: "execute", resourceType: "tool", ids });
const settings = { asks: { authorize: true }, at_provider: { runsAt: "provider" } };
const tools = NAMES.map((name) => ({ name, effect: "read", ...settings[name] }));
const ADAPTERS = {
  plain: (run) => run.discover(NAMES, { unguarded: NAMES }),
  "ai-sdk": async (run) => {
    const given = NAMES.map((name) => [name, tool({ inputSchema: jsonSchema({}) })]);
    return Object.keys(await guardAi(Object.fromEntries(given), { run }));
  },
  langchain: async (run) => {
    const given = NAMES.map((type) => ({ type }));
    return (await guardLc(given, { run })).map(({ type }) => type);
  },
  "openai-agents": async (run) => {
    const given = NAMES.map((name) => webSearchTool({ name }));
    return (await guardAgents(given, { run })).map(({ name }) => name);
  },
};

let gateway: Gateway;
beforeAll(async () => {
  const agents = Object.keys(ADAPTERS).map((name) => [name, { tools }]);
  const permissions = [
    { action: "open", resourceType: "conversation" },
    on(...NAMES.filter((name) => name !== "conditional")),
    { ...on("conditional"), when: "input.n < 5.0" },
  ];
  const bundle = shopBundle(Object.fromEntries(agents), {
    roles: { member: { permissions }, support: {} },
    totals: { reads: { tools: ["counted"], sum: 1, per: "principal", window: "1h" } },
    restrictions: [
      { id: "hide", ...on("redacted"), obligations: [{ kind: "redact", fields: ["card"] }] },
      { id: "limit", ...on("limited"), when: "input.n > 5.0", deny: "Too many." },
      {
        id: "staff",
        ...on("free_for_support"),
        when: '!("support" in principal.roles)',
        deny: "No.",
      },
    ],
  });
  gateway = await startGateway({ bundle });
});
afterAll(() => gateway?.stop());

test.for(Object.entries(ADAPTERS))(
  "%s leaves out a gated tool that it cannot hold, and reports it once",
  async ([agent, offer]) => {
    const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const chat = await newChat(gateway, agent);
    const run = await attach({ ...chat, url: gateway.url, key: gateway.backendKey });

    await offer(run);
    expect(await offer(run)).toEqual(["free", "free_for_support", "at_provider"]);

    expect(warn.mock.calls).toEqual(
      GATED.map((name) => [expect.stringMatching(`"${name}".*runsAt`)]),
    );
    await expect.poll(chat.story).toEqual(GATED.map(() => "misconfigured:capability_unavailable"));
  },
);
