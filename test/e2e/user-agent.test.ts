import { expect, onTestFinished, test } from "vitest";
import { askForRefund, officeBundle } from "../support/approvals.ts";
import { startGateway } from "../support/gateway.ts";
import { connectMcp, serve } from "../support/mcp.ts";
import { createKey } from "./identity/provider.ts";

test("every request that the gateway sends has a User-Agent, which a bundle may replace", async () => {
  const seen = {};
  const server = await serve((request, response) => {
    seen[`${request.method} ${request.url}`] = request.headers["user-agent"];
    const isDiscovery = request.url.endsWith("openid-configuration");
    response.writeHead(isDiscovery ? 200 : 404);
    response.end(JSON.stringify({ issuer: url, jwks_uri: `${url}/keys` }));
  });
  onTestFinished(server.stop);
  const url = new URL(server.url).origin;

  const agents = {
    assistant: {},
    relayed: { backend: { url: `${url}/backend`, protocol: "ai-sdk" } },
    named: {
      backend: { url: `${url}/named`, protocol: "ai-sdk", headers: { "user-agent": "shop" } },
    },
  };
  const webhook = { url: `${url}/hook`, secret: { secret: "BACKEND_HOOK" } };
  const bundle = officeBundle(agents, { webhook });
  bundle.agents.crm = { type: "mcp-router", mcp: [{ name: "crm", url: server.url }], tools: [] };
  const gateway = await startGateway({ bundle, vars: { BACKEND_HOOK: "whsec_c2VjcmV0" } });
  onTestFinished(gateway.stop);
  const other = { issuer: url, audience: "app", subjectPrefix: "b|" };
  await gateway.restart({
    AUTH_ISSUERS: [{ ...gateway.issuer.settings, subjectPrefix: "a|" }, other],
  });

  const foreign = await (await createKey()).sign({ iss: url, aud: "app", sub: "user-1" });
  await gateway.request("GET", "/v1/me", { token: foreign });
  const token = await gateway.token({ roles: ["support"] });
  for (const agent of ["relayed", "named"]) {
    const body = { threadId: "thread-1", message: "Hello" };
    await gateway.request("POST", `/v1/agents/${agent}/chat`, { token, body });
  }
  const client = await connectMcp("stateless", gateway.url, "crm", token);
  await client
    .list()
    .finally(client.close)
    .catch(() => {});
  await askForRefund(gateway, 240);
  await gateway.request("GET", "/v1/admin/diagnostics", { token: gateway.adminToken });

  const ours = expect.stringMatching(/^countersign\b/);
  await expect
    .poll(() => seen)
    .toMatchObject({
      "GET /.well-known/openid-configuration": ours,
      "GET /keys": ours,
      "POST /backend": ours,
      "POST /named": "shop",
      "POST /mcp": ours,
      "POST /hook": ours,
      "OPTIONS /backend": ours,
    });
});
