import { expect, test } from "vitest";
import { redactOutput } from "../../../src/core/protocol/redact.ts";
import { readBundle } from "../../../src/tooling/lint/index.ts";
import { problemsIn } from "./fixtures.ts";

const server = { name: "shop", url: "https://shop.test/mcp" };
const router = { type: "mcp-router", mcp: [server] };

test.for([
  ["cannot have authorize", { ...router, tools: [{ name: "t", effect: "read", authorize: true }] }],
  ["cannot have attach", { ...router, attach: { secret: "BACKEND_KEY" } }],
  ["unless it has approvals: inbox", { ...router, mcpTimeout: "10s" }],
  [
    "cannot have authorize",
    { ...router, approvals: "inbox", tools: [{ name: "t", effect: "read", authorize: true }] },
  ],
  ["is for an mcp-router", { approvals: "inbox" }],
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

test("the check warns of an approval that a router can never get", () => {
  const rule = { action: "execute", resourceType: "tool" };
  const warningsFor = (agent) =>
    readBundle(
      JSON.stringify({
        version: 1,
        agents: { agent: { ...agent, tools: [{ name: "pay", effect: "external-write" }] } },
        roles: { user: { permissions: [rule] } },
        restrictions: [{ id: "ask", ...rule, obligations: [{ kind: "requires-approval" }] }],
      }),
    ).problems.map(({ code }) => code);
  expect(warningsFor(router)).toEqual(["nobody_to_ask"]);
  const waits = { mcpTimeout: "10s", authorizeTimeout: "72h", claimTimeout: "1h" };
  expect(warningsFor({ ...router, approvals: "inbox", ...waits })).toEqual([]);
});

test("MCP's resource types have one action each, unless the bundle declares a type of that name", () => {
  const roles = { user: { permissions: [{ action: "write", resourceType: "mcp_resource" }] } };
  expect(problemsIn({ roles })).toMatchObject([{ code: "unknown_action" }]);
  expect(problemsIn({ roles, resourceTypes: { mcp_resource: {} } })).toEqual([]);
});
