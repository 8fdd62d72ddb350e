import { expect, test } from "vitest";
import { redactOutput } from "../../../src/core/protocol/redact.ts";
import { problemsIn } from "./fixtures.ts";

const server = { name: "shop", url: "https://shop.test/mcp" };
const router = { type: "mcp-router", mcp: [server] };

test.for([
  ["cannot have authorize", { ...router, tools: [{ name: "t", effect: "read", authorize: true }] }],
  ["cannot have attach", { ...router, attach: { secret: "BACKEND_KEY" } }],
  ["needs mcp", { type: "mcp-router" }],
  ["without mcp", { mcpTimeout: "10s" }],
  ["two MCP servers", { mcp: [server, server] }],
  ["whole address", { mcp: [{ ...server, url: "shop" }] }],
  ["set by the gateway", { mcp: [{ ...server, headers: { "countersign-tenant": "x" } }] }],
  ["no runs to delegate to", { delegates: ["router"] }],
])("the check says: %s", ([message, agent]) => {
  expect(problemsIn({ agents: { agent, router } })).toMatchObject([
    { code: "invalid_mcp", message: expect.stringContaining(message) },
  ]);
});

test("a field named content is redacted inside an MCP result", () => {
  const result = { content: [], structuredContent: { id: 1, content: "secret" } };
  expect(redactOutput(result, ["content"])).toEqual({ structuredContent: { id: 1 } });
});
