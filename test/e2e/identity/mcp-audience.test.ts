import { afterAll, beforeAll, expect, test } from "vitest";
import document from "../../../public/openapi.json" with { type: "json" };
import { type Gateway, startGateway } from "../../support/gateway.ts";
import { type Issuer, startIssuer } from "../../support/issuer.ts";
import { connectMcp, jsonResult, type McpTestServer, startMcpServer } from "../../support/mcp.ts";
import { openSocket } from "../../support/socket.ts";

// The gateway listens on another origin, as it does behind a proxy.
const CRM = "https://gateway.example/v1/agents/crm/mcp";
const BILLING = "https://gateway.example/v1/agents/billing/mcp";

let gateway: Gateway;
let issuer: Issuer;
let server: McpTestServer;

beforeAll(async () => {
  issuer = await startIssuer();
  server = await startMcpServer(["find"], () => jsonResult({ found: true }));
  const router = {
    type: "mcp-router",
    mcp: [{ name: "main", url: server.url }],
    tools: [{ name: "find", effect: "read" }],
  };
  const permissions = [
    { action: "open", resourceType: "conversation" },
    { action: "execute", resourceType: "tool" },
  ];
  gateway = await startGateway({
    issuer,
    vars: { AUTH_ISSUERS: [{ ...issuer.settings, audience: ["countersign", CRM, BILLING] }] },
    bundle: {
      version: 1,
      agents: {
        crm: router,
        billing: router,
        assistant: { attach: { secret: "BACKEND_KEY" }, tools: [] },
      },
      defaultRoles: ["member"],
      roles: { member: { permissions } },
    },
  });
});
afterAll(() => Promise.all([gateway.stop(), issuer.stop(), server.stop()]));

async function callThrough(agent: string, aud: string | string[]) {
  const client = await connectMcp("stateless", gateway.url, agent, await gateway.token({ aud }));
  return (await client.call("find").finally(client.close)).structuredContent;
}

test("a token for an MCP endpoint works there, and not at another agent's", async () => {
  expect(await callThrough("crm", CRM)).toEqual({ found: true });

  const token = await gateway.token({ aud: CRM });
  const reply = await gateway.request("POST", "/v1/agents/billing/mcp", { token, body: {} });
  expect(reply.status).toBe(401);
  expect(reply.body.error.message).toContain("MCP endpoint");
});

test("every other route that takes a user's token refuses it", async () => {
  // An audience that the gateway does not accept widens nothing.
  const token = await gateway.token({ aud: [CRM, "https://issuer.example/userinfo"] });
  const headers = { "Countersign-Backend-Key": gateway.backendKey };
  const statuses = {};
  for (const [path, operations] of Object.entries(document.paths)) {
    for (const [verb, { security }] of Object.entries(operations)) {
      if (!security?.some((scheme) => "user" in scheme)) continue;
      const method = verb.toUpperCase();
      const address = path.replace("{agent}", "assistant").replace(/{\w+}/g, "1");
      const body = ["POST", "PUT"].includes(method) ? {} : undefined;
      const reply = await gateway.request(method, address, { token, headers, body });
      if (!path.endsWith("/mcp")) statuses[`${method} ${path}`] = reply.status;
    }
  }
  expect(statuses).toHaveProperty(["GET /v1/approvals"]);
  expect(Object.entries(statuses).filter(([, status]) => status !== 401)).toEqual([]);
});

test("it neither opens a socket nor renews one", async () => {
  const token = await gateway.token({ aud: CRM });
  const thread = { agent: "assistant", threadId: "thread-1" };
  await expect(openSocket(gateway, { ...thread, token })).rejects.toThrow();

  const socket = await openSocket(gateway, { ...thread, token: await gateway.token() });
  socket.send({ type: "auth", token });
  expect(await socket.next("error")).toMatchObject({ code: "unauthorized" });
  await socket.close();
});

test("a token that also names the gateway's own audience works everywhere", async () => {
  const aud = [CRM, "countersign"];
  expect(await callThrough("billing", aud)).toEqual({ found: true });
  const token = await gateway.token({ aud });
  expect((await gateway.request("GET", "/v1/approvals", { token })).status).toBe(200);
});
