import { createServer, type IncomingMessage } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { close, listen, loopbackUrl } from "../../../src/cli/dev/loopback.ts";
import { countersign } from "../../support/cli.ts";
import { type Gateway, type GatewayOptions, startGateway } from "../../support/gateway.ts";

async function gatewayWith(options: GatewayOptions) {
  const gateway = await startGateway(options);
  onTestFinished(gateway.stop);
  return gateway;
}

/** Answers with the status that ends the path. `/hang-up` gets no answer. */
async function startServer() {
  const requests: IncomingMessage[] = [];
  const server = createServer((request, response) => {
    requests.push(request);
    if (request.url === "/hang-up") response.destroy();
    else response.writeHead(Number(request.url?.match(/\d{3}$/)?.[0] ?? 200)).end('{"keys":[]}');
  });
  onTestFinished(() => close(server));
  return { url: loopbackUrl(await listen(server)), requests };
}

async function doctor({ url, adminToken }: Pick<Gateway, "url" | "adminToken">) {
  const env = { COUNTERSIGN_URL: url, COUNTERSIGN_TOKEN: adminToken };
  const { code, stdout, stderr } = await countersign(["doctor"], { env });
  return { code, text: stdout + stderr };
}

test("a sound deployment passes, and its backend gets neither a turn nor a secret", async () => {
  const server = await startServer();
  const headers = { "X-Key": { secret: "BACKEND_KEY" } };
  const backend = { url: `${server.url}/405`, protocol: "ai-sdk", headers };
  const gateway = await gatewayWith({ bundle: { version: 1, agents: { a: { backend } } } });

  const { code, text } = await doctor(gateway);
  expect(code, text).toBe(0);
  expect(text.match(/(?<=^ok +)\w+/gm)?.join(" ")).toBe(
    "settings migrations issuers audit bundle secrets backends",
  );
  expect(server.requests.map(({ method }) => method)).toEqual(["OPTIONS"]);
  expect(text + JSON.stringify(server.requests[0]?.headers)).not.toContain(gateway.backendKey);
});

test("every broken secret and address is named at once, and no secret is printed", async () => {
  const { url } = await startServer();
  const at = (path: string) => ({ backend: { url: url + path, protocol: "ai-sdk" } });
  const headers = { "X-Key": { secret: "BACKEND_MCP" } };
  const gateway = await gatewayWith({
    vars: { BACKEND_HOOK: "hush! not base64", RUN_TOKEN_SECRET: "hush" },
    bundle: {
      version: 1,
      agents: {
        moved: at("/308"),
        down: at("/502"),
        rude: { ...at("/hang-up"), attach: { secret: "BACKEND_MISSING" } },
        tools: { mcp: [{ name: "shop", url: `${url}/503`, headers }] },
      },
      webhook: { url: `${url}/hush/405`, secret: { secret: "BACKEND_HOOK" } },
    },
  });

  const { code, text } = await doctor(gateway);
  expect(code).toBe(1);
  expect(text).toMatch(/^warning .*RUN_TOKEN_SECRET is shorter/m);
  expect(text).toMatch(/BACKEND_MISSING.* is not set\n.*secret put BACKEND_MISSING/);
  expect(text).toMatch(/BACKEND_MCP.* is not set/);
  expect(text).toMatch(/BACKEND_HOOK.* must be "whsec_"/);
  expect(text).toMatch(/^failed .*agents\.moved.* redirects are not followed/m);
  expect(text).toMatch(/^failed .*agents\.down.* answered 502/m);
  expect(text).toMatch(/^failed .*agents\.rude.* could not be reached/m);
  expect(text).toMatch(/^failed .*agents\.tools\.mcp\[0\].* answered 503/m);
  expect(text).not.toContain("hush");
});

test("a gateway that answers 503 still has its settings, migrations and issuers checked", async () => {
  const { url } = await startServer();
  const AUTH_ISSUERS = [
    { issuer: `${url}/lost`, audience: "a", tenant: "one" },
    { issuer: `${url}/keyless`, audience: "a", tenant: "two", jwksUrl: `${url}/200` },
  ];
  const vars = { RUN_TOKEN_SECRET: undefined, AUTH_ISSUERS };
  const { code, text } = await doctor(await gatewayWith({ migrate: false, vars }));
  expect(code).toBe(1);
  expect(text).toMatch(/RUN_TOKEN_SECRET is required\n.*secret put RUN_TOKEN_SECRET/);
  expect(text).toMatch(/lacks migrations.*\n.*migrations apply DB/);
  expect(text).toMatch(/^failed .*discovery document of .*lost/m);
  expect(text).toMatch(/^failed .*keyless has no public key/m);
});

test("an issuer with a rolesClaim and no rolesSeparator gets a warning", async () => {
  const { url } = await startServer();
  const AUTH_ISSUERS = [
    { tenant: "unset", rolesClaim: "group" },
    { tenant: "whole", rolesClaim: "group", rolesSeparator: null },
    { tenant: "roleless" },
  ].map((entry) => ({ ...entry, issuer: `${url}/${entry.tenant}`, audience: "a" }));
  const { text } = await doctor(await gatewayWith({ vars: { AUTH_ISSUERS } }));
  expect(text.match(/^warning .*/gm)).toEqual([
    expect.stringMatching(/unset has no rolesSeparator/),
  ]);
});

test("a gateway with no ADMIN_TOKEN says so, and shows nobody its diagnostics", async () => {
  const gateway = await gatewayWith({ vars: { ADMIN_TOKEN: " " } });
  const { code, text } = await doctor({ url: gateway.url, adminToken: "anything" });
  expect(code).toBe(1);
  expect(text).toContain("secret put ADMIN_TOKEN");
  expect(text).toContain("the other checks did not run");
});

test("only the administrator can read the diagnostics", async () => {
  const gateway = await gatewayWith({});
  for (const token of [undefined, "wrong", await gateway.token()]) {
    expect((await gateway.request("GET", "/v1/admin/diagnostics", { token })).status).toBe(401);
  }
  expect((await doctor(gateway)).text).toMatch(/no bundle is published\n.*countersign publish/);
});

test("a server that is no gateway is not shown the token", async () => {
  const { url, requests } = await startServer();
  const { code, text } = await doctor({ url, adminToken: "the-token" });
  expect([code, text]).toEqual([2, expect.stringContaining("not as a Countersign gateway")]);
  expect(requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
});
