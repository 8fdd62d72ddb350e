// Real servers' habits, and what is served beside tools.
import { randomUUID } from "node:crypto";
import { request as httpRequest } from "node:http";
import { json } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import * as z from "zod";
import { colleague } from "../support/approvals.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import {
  connectMcp,
  REVISIONS,
  serve,
  startMcpServer,
  startSessionServer,
} from "../support/mcp.ts";

const said = (text) => ({ content: [{ type: "text", text }] });
const textOf = ({ content }) => content[0].text;
const OBJECT = { type: "object" };
const FORM = { message: "Sure?", requestedSchema: { type: "object", properties: {} } };
const ELICIT = { method: "elicitation/create", params: FORM };
const FILES = {
  "file:///public/a": '{"id":1}',
  "file:///public/cards": '{"id":2,"card":"4242"}',
  "file:///public/secret": "no",
  "file:///private/b": "no",
};

let gateway: Gateway;
let browser;
let stateless;
let sloppy;
let failing;
const seen: string[] = [];
/** The sessions for which the browser answers 401. */
const unauthorized = new Set();

const BROWSER_TOOLS = {
  navigate: ({ url }, { state }) => said(Object.assign(state, { url }).url),
  snapshot: (_, { state }) => said(state.url ?? "about:blank"),
  pay: () => said("paid"),
  ask: (_, { sendRequest }) => sendRequest(ELICIT, z.looseObject({})),
  // With no related request, the SDK sends these on the session's own stream.
  sample: (_, { server }) => server.createMessage({ messages: [], maxTokens: 1 }),
  ping: (_, { server }) => server.ping().then(() => said("pong")),
  async log(_, { sendNotification, _meta }) {
    for (const level of ["debug", "error"]) {
      await sendNotification({ method: "notifications/message", params: { level, data: level } });
    }
    return { ...said("logged"), _meta: { echo: _meta } };
  },
};

function browse({ method, params }, extra) {
  seen.push(params?.name ?? method);
  if (method === "tools/call") return BROWSER_TOOLS[params.name](params.arguments, extra);
  if (method === "resources/read")
    return { contents: [{ uri: params.uri, text: FILES[params.uri] }] };
  if (method === "prompts/get")
    return { messages: [{ role: "user", content: said(params.name).content[0] }] };
  return {
    tools: Object.keys(BROWSER_TOOLS).map((name) => ({ name, inputSchema: OBJECT })),
    resources: Object.keys(FILES).map((uri) => ({ uri, name: uri })),
    resourceTemplates: [{ name: "file", uriTemplate: "file:///public/{name}" }],
    prompts: [{ name: "greet" }, { name: "internal" }],
    completion: { values: ["a", "secret"] },
  };
}

/** Written by hand, with little regard for the schema. It refuses `server/discover` with 401. */
async function answerSloppily(request, response) {
  if (request.method === "GET") return answerLater(response, request.headers["last-event-id"]);
  const { id, method, params } = await json(request);
  if (method === "server/discover") return response.writeHead(401).end();
  const tools = [
    { name: "odd", description: null, inputSchema: {}, outputSchema: "none" },
    { name: "either", inputSchema: { anyOf: [OBJECT] } },
  ];
  const results = { initialize: { protocolVersion: "2025-03-26" }, "tools/list": { tools } };
  const result = results[method] ?? params?.arguments.result;
  const text = JSON.stringify({ id, result, took: 1 })
    .replace('"BIG"', "9007199254740993")
    .replace('"DEEP"', "[".repeat(70) + "]".repeat(70))
    .replace('"WIDE"', () => JSON.stringify(Array(500_001).fill(0)));
  if (!params?.arguments?.polls) return response.end(text);
  streams.set(id, [
    `id: ${id}\nretry: 10\ndata:\n\n`,
    ...Array(params.arguments.polls).fill(""),
    `data: ${text}\n\n`,
  ]);
  answerLater(response, id);
}

/** What is left to send for a request, one connection's worth at a time. */
const streams = new Map<string, string[]>();

function answerLater(response, id) {
  response.writeHead(200, { "content-type": "text/event-stream" }).end(streams.get(id).shift());
}

/** It speaks the revision in its URL, and answers a call with the status in its arguments. */
async function failAfterRunning(request, response) {
  if (request.method !== "POST") return response.writeHead(405).end();
  const { id, method, params } = await json(request);
  const version = request.url.split("?")[1];
  if (method === "tools/call") {
    seen.push(params.name);
    const { status } = params.arguments;
    const error = { code: -32000, message: "no such checkout session" };
    return response.writeHead(status).end(status === 400 ? JSON.stringify({ id, error }) : "");
  }
  const results = {
    "server/discover": { supportedVersions: [version] },
    "tools/list": { tools: [{ name: "odd", inputSchema: OBJECT }] },
  };
  response.setHeader("mcp-session-id", randomUUID());
  response.end(JSON.stringify({ id, result: results[method] ?? {} }));
}

beforeAll(async () => {
  failing = await serve(failAfterRunning);
  browser = await startSessionServer(browse, {
    before: ({ headers }, response) =>
      unauthorized.has(headers["mcp-session-id"]) && response.writeHead(401).end(),
  });
  sloppy = await serve(answerSloppily);
  stateless = await startMcpServer(
    ["confirm", "masked"],
    (_, { inputResponses, requestState }) =>
      inputResponses
        ? said(`${inputResponses.sure.action} after ${requestState()}`)
        : { resultType: "input_required", inputRequests: { sure: ELICIT }, requestState: "step 1" },
    {
      inputSchema: {
        ...OBJECT,
        properties: { region: { type: "string", "x-mcp-header": "Region" } },
      },
    },
  );
  const mcp = [
    { name: "browser", url: browser.url, resources: true, prompts: true },
    { name: "sloppy", url: sloppy.url },
    { name: "stateless", url: stateless.url, resources: true },
  ];
  const names = [...Object.keys(BROWSER_TOOLS), "odd", "either", "confirm", "masked"];
  const tools = names.map((name) => ({ name, effect: "external-write" }));
  const router = { type: "mcp-router", mcp, tools };
  const on = (resourceType, ids, rest) => ({ id: ids[0], action: "*", resourceType, ids, ...rest });
  const redact = { obligations: [{ kind: "redact", fields: ["card"] }] };
  const permissions = [
    { action: "execute", resourceType: "tool" },
    {
      action: "read",
      resourceType: "mcp_resource",
      when: 'resource.id.startsWith("file:///public/")',
    },
    { action: "get", resourceType: "mcp_prompt", ids: ["greet"] },
  ];
  const bundle = {
    version: 1,
    agents: {
      plain: router,
      "failing-2025-11-25": { ...router, mcp: [{ name: "it", url: `${failing.url}?2025-11-25` }] },
      "failing-2026-07-28": { ...router, mcp: [{ name: "it", url: `${failing.url}?2026-07-28` }] },
      toolsOnly: { ...router, mcp: [{ name: "browser", url: browser.url }] },
      asking: { ...router, approvals: "inbox" },
      deferring: { ...router, approvals: "inbox", mcpTimeout: "200ms", authorizeTimeout: "72h" },
    },
    defaultRoles: ["member"],
    roles: { member: { permissions } },
    restrictions: [
      on("tool", ["pay", "confirm"], {
        when: 'resource.agent != "plain"',
        obligations: [{ kind: "requires-approval" }],
      }),
      on("tool", ["masked"], redact),
      on("mcp_resource", ["file:///public/secret"], { deny: "Secret." }),
      on("mcp_resource", ["file:///public/cards"], redact),
    ],
  };
  gateway = await startGateway({ bundle, vars: { ALLOWED_ORIGINS: "https://app.example" } });
});
afterAll(() => Promise.all([gateway, browser, sloppy, failing, stateless].map((it) => it.stop())));

async function open(
  agent = "plain",
  revision = "stateless",
  tenant = `tenant-${randomUUID()}`,
  sub = "user-1",
) {
  const token = await gateway.token({ tenant, sub });
  const mcp = await connectMcp(revision, gateway.url, agent, token, { elicitation: {} });
  const me = await colleague(gateway, tenant, sub, []);
  async function answer(allow = true) {
    await expect.poll(async () => (await me.inbox()).approvals).toHaveLength(1);
    return (await me.answer((await me.inbox()).approvals[0].authorizationId, { allow })).status;
  }
  const story = async () =>
    (await gateway.audit(tenant)).flatMap(({ kind, callId }) => (callId ? kind : []));
  return { ...mcp, tenant, token, me, answer, story };
}

const since =
  (from = seen.length) =>
  () =>
    seen.slice(from);

describe.for(REVISIONS)("a %s client", (revision) => {
  test("has one session with a server, which no other principal shares and a restart keeps", async () => {
    const first = await open("plain", revision);
    await Promise.all([first.call("navigate", { url: "/a" }), first.call("ping"), first.list()]);
    await gateway.restart();
    const [again, other] = [
      await open("plain", revision, first.tenant),
      await open("plain", revision, first.tenant, "user-2"),
    ];
    expect(textOf(await again.call("snapshot"))).toBe("/a");
    expect(textOf(await other.call("snapshot"))).toBe("about:blank");
  });

  test("has an approved call run once, though its server forgot the session meanwhile", async () => {
    const { call, me, answer, story } = await open("asking", revision);
    const sent = since();
    const paid = call("pay");
    await expect.poll(async () => (await me.inbox()).approvals).toHaveLength(1);
    browser.sessions.clear();
    expect(await answer()).toBe(204);
    expect(textOf(await paid)).toBe("paid");
    expect(sent()).toEqual(["tools/list", "pay"]);
    await expect.poll(story).toEqual(["obligation", "approved", "allowed_write", "executed"]);
  });

  test("has its call deferred past mcpTimeout, and claims it once", async () => {
    const { call, answer } = await open("deferring", revision);
    expect(JSON.parse(textOf(await call("pay")))).toMatchObject({ pending: true });
    await answer();
    expect(textOf(await call("pay"))).toBe("paid");
    expect(JSON.parse(textOf(await call("pay")))).toMatchObject({ pending: true });
  });

  test("withdraws its call by giving up", async () => {
    const { call, me, story } = await open("asking", revision);
    const giveUp = new AbortController();
    const paid = call("pay", {}, { signal: giveUp.signal }).catch(() => {});
    await expect.poll(story).toEqual(["obligation"]);
    giveUp.abort();
    await paid;
    await expect.poll(story).toEqual(["obligation", "denied"]);
    expect((await me.inbox()).approvals).toEqual([]);
  });

  test("is told by name of a tool whose schema it would refuse, and gets every result that a tool gave", async () => {
    const { list, call } = await open("plain", revision);
    const { tools, _meta } = await list();
    expect(tools.filter(({ name }) => /odd|either/.test(name))).toMatchObject([
      { name: "odd", inputSchema: OBJECT },
    ]);
    expect(_meta["countersign/unavailable"]).toMatchObject([{ server: "sloppy", tool: "either" }]);
    expect(textOf(await call("either"))).toContain('lists the tool \\"either\\"');

    for (const [result, text] of [
      [{ content: "bare text" }, "bare text"],
      [{ content: [{ type: "chart", id: "BIG" }] }, '{"type":"chart","id":9007199254740993}'],
      [{ toolResult: 7 }, '{"toolResult":7}'],
    ]) {
      expect(await call("odd", { result })).toMatchObject({ ...said(text), isError: false });
    }
  });

  test("is refused a 2025 server's requests at once and by name, but its pings are answered", async () => {
    const { call } = await open("plain", revision);
    expect(textOf(await call("ask"))).toContain("asked for elicitation/create");
    expect(textOf(await call("sample"))).toContain("asked for sampling/createMessage");
    expect(textOf(await call("ping"))).toBe("pong");
  });

  test("gets logs at its level, and its _meta passes both ways", async () => {
    const { client } = await open("plain", revision);
    const logs = [];
    client.fallbackNotificationHandler = async ({ params }) => void logs.push(params.data);
    const _meta = { "app/trace": 1, "countersign/callId": "forged" };
    if (revision === "2025") await client.setLoggingLevel("warning");
    else _meta["io.modelcontextprotocol/logLevel"] = "warning";
    const result = await client.callTool({ name: "log", arguments: {}, _meta });
    expect(result._meta.echo).toMatchObject({
      "app/trace": 1,
      "countersign/callId": expect.stringMatching(/^call_/),
    });
    expect(logs).toEqual(["error"]);
  });

  test("sees, reads and completes only the resources and prompts that the policy allows", async () => {
    const { client, tenant } = await open("plain", revision);
    const read = async (uri) => (await client.readResource({ uri })).contents[0].text;
    const uris = (await client.listResources()).resources.map(({ uri }) => uri);
    expect(await Promise.all(uris.map(read))).toEqual(['{"id":1}', '{"id":2}']);
    expect((await client.listPrompts()).prompts).toEqual([{ name: "greet" }]);
    expect((await client.getPrompt({ name: "greet" })).messages[0].content.text).toBe("greet");
    const ref = { type: "ref/resource", uri: "file:///public/{name}" };
    expect(
      (await client.complete({ ref, argument: { name: "name", value: "" } })).completion.values,
    ).toEqual(["a"]);

    const sent = since();
    const refused = [
      "private/b",
      "public/secret",
      "public/%73ecret",
      "public/../private/b",
      "public/%2e%2e/private/b",
      "public/.\t./private/b",
      "public/%2\ne./private/b",
      "public/.. ",
    ];
    for (const path of refused)
      await expect(read(`file:///${path}`)).rejects.toThrow(/no role|Secret|segment/);
    await expect(client.getPrompt({ name: "internal" })).rejects.toThrow("no role");
    expect(sent()).toEqual([]);
    await expect.poll(() => gateway.audit(tenant, { kind: "denied" })).toHaveLength(9);
    expect((await open("toolsOnly", revision)).client.getServerCapabilities()).toEqual({
      tools: {},
      logging: {},
    });
  });
});

test("a server that answers 401 for a session that it forgot gets a new one", async () => {
  const { call } = await open();
  await call("snapshot");
  for (const id of browser.sessions.keys()) unauthorized.add(id);
  const sent = since();
  expect(textOf(await call("pay"))).toBe("paid");
  expect(sent()).toEqual(["pay"]);
});

test.for([
  ["DEEP", false],
  ["WIDE", true],
])("a result that is too %s to read still counts as the tool's", async ([rows, isError]) => {
  const { call, story } = await open();
  const result = { ...said('"]}'), structuredContent: { rows }, isError };
  expect(await call("odd", { result })).toMatchObject({
    ...said(expect.stringContaining("the tool ran")),
    isError,
  });
  await expect.poll(story).toEqual(["allowed_write", "executed"]);
});

test("a call asks only its own server, and lists none", async () => {
  const { list, call } = await open();
  await list();
  const [sent, others] = [since(), stateless.requests.length];
  for (let n = 0; n < 3; n++) await call("snapshot");
  expect([sent(), stateless.requests.length]).toEqual([Array(3).fill("snapshot"), others]);
});

test.for([
  ["2025-11-25", 404],
  ["2025-11-25", 400],
  ["2026-07-28", 404],
])("a %s server that runs a tool and answers %i gets it once", async ([version, status]) => {
  const { call } = await open(`failing-${version}`);
  const sent = since();
  expect(textOf(await call("odd", { status }))).toContain("not known whether");
  expect(sent()).toEqual(["odd"]);
});

test("a server that ends its stream again and again is asked until it has the result", async () => {
  expect(textOf(await (await open()).call("odd", { polls: 5, result: said("done") }))).toBe("done");
});

test("between two stateless sides a request for input is relayed, within one approved call", async () => {
  const { client, call, answer, story } = await open("asking");
  client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: {} }));
  const confirmed = call("confirm");
  await answer();
  expect(textOf(await confirmed)).toBe("accept after step 1");
  await expect.poll(story).toEqual(["obligation", "approved", "allowed_write", "executed"]);

  expect(textOf(await call("masked"))).toContain("asked for elicitation");
  expect(textOf(await (await open("plain", "2025")).call("confirm"))).toContain(
    "asked for elicitation",
  );
});

test("a stateless server gets the arguments that it wants in headers", async () => {
  await (await open()).call("masked", { region: "Zürich" });
  expect(stateless.requests.at(-1)["mcp-param-region"]).toBe("=?base64?WsO8cmljaA==?=");
});

test("the state of such a call works once, for that call and that principal", async () => {
  const [mine, other] = [await open(), await open()];
  const confirm = ({ client }, more = {}) =>
    client.callTool({ name: "confirm", arguments: {}, ...more }, { allowInputRequired: true });
  const { requestState } = await confirm(mine);
  const answered = { requestState, inputResponses: { sure: { action: "decline" } } };
  await expect(confirm(other, answered)).rejects.toThrow("requestState");
  await expect(confirm(mine, { ...answered, arguments: { a: 1 } })).rejects.toThrow("requestState");
  expect(textOf(await confirm(mine, answered))).toBe("decline after step 1");
  await expect(confirm(mine, answered)).rejects.toThrow("requestState");
});

test("erasing a principal ends their sessions", async () => {
  const { call, tenant } = await open();
  await call("snapshot");
  const count = browser.sessions.size;
  const path = `/v1/admin/tenants/${tenant}/members/user-1/conversations`;
  expect(
    (await gateway.request("DELETE", path, { token: gateway.adminToken })).status,
  ).toBeLessThan(300);
  await expect.poll(() => browser.sessions.size).toBe(count - 1);
});

test.for([
  [{ origin: "https://app.example" }, 200],
  [{ origin: "http://localhost:6274" }, 200],
  [{ origin: "https://other.example" }, 403],
  [{ origin: "http://rebound.example", host: "rebound.example" }, 403],
])("a request with %o is answered %i", async ([headers, status]) => {
  const { token } = await open();
  const options = {
    method: "POST",
    headers: {
      ...headers,
      authorization: `Bearer ${token}`,
      accept: "application/json, text/event-stream",
    },
  };
  const reply = await new Promise((resolve) =>
    httpRequest(`${gateway.url}/v1/agents/plain/mcp`, options, resolve).end(
      '{"jsonrpc":"2.0","id":1,"method":"ping"}',
    ),
  );
  expect(reply.resume().statusCode).toBe(status);
});
