import { randomUUID } from "node:crypto";
import { request as httpRequest } from "node:http";
import {
  discoverOAuthProtectedResourceMetadata,
  extractWWWAuthenticateParams,
} from "@modelcontextprotocol/client";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Gateway, startGateway } from "../../support/gateway.ts";
import {
  connectMcp,
  jsonResult,
  type McpTestServer,
  REVISIONS,
  serve,
  startMcpServer,
  startReferenceServer,
} from "../../support/mcp.ts";

const SHOP = ["refund", "customer", "prose", "wire", "mail", "secret", "twice", "unlisted"];
const router = (mcp, names, rest = {}) => ({
  ...{ type: "mcp-router", mcp, ...rest },
  tools: names.map((it) => (it.name ? it : { name: it, effect: "read" })),
});
const rule = (id, ids, rest) => ({ id, action: "execute", resourceType: "tool", ids, ...rest });
const reasonOf = ({ content }) => JSON.parse(content[0].text).reason;

let gateway: Gateway;
let shop: McpTestServer;
let other: McpTestServer;
let endless: McpTestServer;
let reference: Awaited<ReturnType<typeof startReferenceServer>>;
let faulty: Awaited<ReturnType<typeof serve>>;

beforeAll(async () => {
  const outputSchema = { type: "object", required: ["card"] };
  const run = async ({ tool }, request) => {
    const params = { progressToken: request._meta.progressToken, progress: 1, message: "4242" };
    await request.notify({ method: "notifications/progress", params });
    if (tool === "prose") return { content: [{ type: "text", text: "The card is 4242." }] };
    return { ...jsonResult({ id: 1, card: "4242" }), _meta: { card: "4242" } };
  };
  shop = await startMcpServer(SHOP, run, { outputSchema, annotations: { readOnlyHint: true } });
  other = await startMcpServer(["twice"], run);
  endless = await startMcpServer(Array(200).fill("page"), run);
  reference = await startReferenceServer();
  faulty = await serve((request, response) => {
    if (request.url.endsWith("moved")) return response.writeHead(307, { Location: "/mcp" }).end();
    // Passes everything on, but hangs up on a call.
    if (request.headers["mcp-method"] === "tools/call") {
      return response.writeHead(200, { "Content-Type": "text/event-stream" }).end(": bye\n\n");
    }
    const onward = httpRequest(other.url, { method: "POST", headers: request.headers }, (reply) => {
      reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    });
    request.pipe(onward);
  });

  const headers = { "X-Key": { secret: "BACKEND_KEY" }, "X-Plain": "yes" };
  const main = { name: "shop", url: shop.url, headers };
  const moved = { name: "moved", url: `${faulty.url}/moved` };
  const inputSchema = { type: "object", required: ["amount"] };
  const refund = { name: "refund", effect: "destructive", inputSchema, auditFields: ["amount"] };
  const tools = [refund, ...SHOP.slice(1, -1)];
  const fromReference = ["echo", "get-structured-content", "trigger-long-running-operation"];
  const bundle = {
    version: 1,
    agents: {
      shop: router([main, { name: "other", url: other.url }], tools),
      watched: router([main], tools, { mode: "observe" }),
      limping: router([main, moved, { name: "endless", url: endless.url }], ["customer", "gone"]),
      down: router([moved], ["gone"]),
      rude: router([{ name: "rude", url: faulty.url }], ["twice"]),
      reference: router([{ name: "everything", url: reference.url }], fromReference),
    },
    totals: {
      refunded: { tools: ["refund"], sum: "input.amount", per: "conversation", window: "1h" },
    },
    defaultRoles: ["member"],
    roles: { member: { permissions: [{ action: "execute", resourceType: "tool" }] } },
    restrictions: [
      rule("hidden", ["secret"], { deny: "Never." }),
      rule("ask", ["wire"], { obligations: [{ kind: "requires-approval" }] }),
      rule("tainted", ["mail"], { when: "history.untrusted", deny: "Tainted." }),
      rule("cap", ["refund"], { when: "totals.refunded + input.amount > 100.0", deny: "Capped." }),
      rule("mask", ["customer", "prose", "get-structured-content"], {
        obligations: [{ kind: "redact", fields: ["card", "humidity"] }],
      }),
    ],
  };
  gateway = await startGateway({ bundle });
});
afterAll(() =>
  Promise.all([gateway, shop, other, reference, faulty, endless].map((it) => it?.stop())),
);

async function open(agent = "shop", revision = "stateless", sub = "user-1") {
  const tenant = `tenant-${randomUUID()}`;
  const token = await gateway.token({ tenant, sub });
  return {
    token,
    client: await connectMcp(revision, gateway.url, agent, token),
    ran: () => shop.calls.filter((call) => call.tenant === tenant),
    audit: (query) => () => gateway.audit(tenant, query),
  };
}

describe.for(REVISIONS)("a %s client", (revision) => {
  test("sees the declared and permitted tools of every page, with the bundle's effects", async () => {
    const { tools } = await (await open("shop", revision)).client.list();
    expect(tools.map(({ name }) => name)).toEqual(["refund", "customer", "prose", "wire", "mail"]);
    expect(tools[0]).toMatchObject({
      annotations: { readOnlyHint: false, destructiveHint: true },
      outputSchema: { required: ["card"] },
    });
  });

  test("gets no redacted field, in text, structure, metadata or progress", async () => {
    const { client } = await open("shop", revision);
    await client.list();
    const heard = [];
    const result = await client.call("customer", {}, { onprogress: (it) => heard.push(it) });
    expect(result).toMatchObject(jsonResult({ id: 1 }));
    const prose = await client.call("prose");
    expect(prose.content[0].text).toContain("withheld");
    expect(heard).toHaveLength(1);
    expect(JSON.stringify([result, prose, heard])).not.toContain("4242");
  });

  test("uses the reference server, in one session", async () => {
    const before = reference.sessions.size;
    const { client } = await open("reference", revision);
    expect(await client.names()).toHaveLength(3);
    expect((await client.call("echo", { message: "hi" })).content[0].text).toBe("Echo: hi");
    const weather = await client.call("get-structured-content", { location: "Chicago" });
    expect(Object.keys(weather.structuredContent)).toEqual(["temperature", "conditions"]);
    expect(JSON.parse(weather.content[0].text)).toEqual(weather.structuredContent);
    const heard = [];
    const onprogress = ({ progress }) => heard.push(progress);
    await client.call(
      "trigger-long-running-operation",
      { duration: 0.2, steps: 2 },
      { onprogress },
    );
    expect(heard[0]).toBe(1);
    expect(reasonOf(await client.call("get-tiny-image"))).toContain("cannot be called");
    expect(reference.sessions.size).toBe(before + 1);
  });
});

test("a server gets its headers and who is calling, and never the token", async () => {
  const { client, token, ran } = await open("shop", "2025", "usér 1/é");
  await client.call("customer");
  expect(ran()).toMatchObject([{ principal: "usér 1/é" }]);
  expect(shop.requests.at(-1)).toMatchObject({ "x-key": gateway.backendKey, "x-plain": "yes" });
  expect(JSON.stringify(shop.requests)).not.toContain(token);
});

test.for([
  ["a hidden tool", "secret", "restricted", "Never."],
  ["an undeclared tool", "unlisted", "not_discovered", "cannot be called"],
  ["an input outside the schema", "refund", "invalid_input", "amount"],
  ["a call that needs an approval", "wire", "capability_unavailable", "nobody to ask"],
  ["a call whose rule reads history", "mail", "condition_error", "history"],
  ["a name that two servers have", "twice", "capability_unavailable", '"shop" and "other"'],
])("%s is denied and audited", async ([, tool, code, reason]) => {
  const { client, ran, audit } = await open();
  const result = await client.call(tool);
  expect([result.isError, reasonOf(result)]).toEqual([true, expect.stringContaining(reason)]);
  await expect.poll(audit({ kind: "denied" })).toMatchObject([{ code, resource: { id: tool } }]);
  expect([...ran(), ...other.calls]).toEqual([]);
});

test("each wiring mistake is reported once", async () => {
  const { client, audit } = await open();
  for (let round = 0; round < 2; round++) {
    await client.list();
    await client.call("wire");
    await client.call("twice");
  }
  await expect.poll(audit({ kind: "denied" })).toHaveLength(4);
  const events = await audit({ kind: "misconfigured" })();
  expect(events.map(({ resource }) => resource.id).sort()).toEqual(["twice", "unlisted", "wire"]);
});

test("a total holds across calls that come at once, and each write is audited", async () => {
  const { client, ran, audit } = await open();
  await Promise.all([1, 2, 3, 4].map(() => client.call("refund", { amount: 40 })));
  expect(ran()).toHaveLength(2);
  const write = { code: "destructive", agent: "shop", input: { amount: 40 } };
  await expect.poll(audit({ kind: "allowed_write" })).toMatchObject([write, write]);
  await expect.poll(audit({ kind: "executed" })).toHaveLength(2);
});

test("in observe mode a denied tool is listed and runs, and the log says so", async () => {
  const { client, ran, audit } = await open("watched");
  expect(await client.names()).toContain("secret");
  await client.call("secret");
  await client.call("unlisted");
  expect(ran()).toMatchObject([{ tool: "secret" }]);
  await expect
    .poll(audit({ kind: "denied" }))
    .toMatchObject([{ code: "restricted", observed: true }, { code: "not_discovered" }]);
});

test("servers that redirect or never stop paging are named, and the rest still serve", async () => {
  const { client, audit } = await open("limping", "2025");
  const { tools, _meta } = await client.list();
  expect(tools).toMatchObject([{ name: "customer" }]);
  const reasons = JSON.stringify(_meta["countersign/unavailable"]);
  expect(reasons).toContain("redirects are not followed");
  expect(reasons).toContain("limit of 64 pages");
  expect(await client.call("customer")).toMatchObject({ isError: false });
  expect(reasonOf(await client.call("gone"))).toContain('"moved"');
  await expect
    .poll(audit({ kind: "misconfigured" }))
    .toContainEqual(expect.objectContaining({ resource: { type: "mcp-server", id: "moved" } }));
});

test("with every server down, a listing fails rather than come back empty", async () => {
  await expect((await open("down")).client.list()).rejects.toThrow("agents.down.mcp");
});

test("a server that hangs up on a call leaves nobody waiting", async () => {
  const { content, isError } = await (await open("rude")).client.call("twice");
  expect([content[0].text, isError]).toEqual([expect.stringContaining("not known"), true]);
});

test("an input past the limit is refused, naming it", async () => {
  const { client } = await open();
  await expect(client.call("customer", { text: "x".repeat(300_000) })).rejects.toThrow("256 KiB");
});

test("a stock client finds where to log in", async () => {
  const url = `${gateway.url}/v1/agents/shop/mcp`;
  const refused = await fetch(url, { method: "POST", body: "{}" });
  expect(refused.status).toBe(401);
  const { resourceMetadataUrl } = extractWWWAuthenticateParams(refused);
  expect(resourceMetadataUrl.pathname).toContain("/v1/agents/shop/mcp");
  expect(await discoverOAuthProtectedResourceMetadata(url, { resourceMetadataUrl })).toMatchObject({
    resource: url,
    scopes_supported: ["openid"],
    authorization_servers: [gateway.issuer.settings.issuer],
  });
});
