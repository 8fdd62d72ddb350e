import { join } from "node:path";
import { Validator } from "@seriousme/openapi-schema-validator";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { ROOT } from "../../scripts/lib/wrangler.ts";
import { openApiDocument } from "../../scripts/schemas/openapi/document.ts";
import { type Gateway, startGateway } from "../support/gateway.ts";
import { serve, startMcpServer } from "../support/mcp.ts";
import { startProvider } from "../support/model/provider.ts";
import { clientOf } from "../support/openapi.ts";
import { attachRun } from "../support/run.ts";
import { SHOP_TOOLS, shopBundle } from "../support/shop.ts";
import { type Slack, startSlack } from "../support/slack.ts";
import { openSocket } from "../support/socket.ts";

const WHERE = { agent: "assistant", tenant: "acme", principal: "bob", threadId: "t" };
const REFUND = { tool: "refund_order", input: { amount: 240 }, waitSeconds: 0 };

let gateway: Gateway;
let provider;
let servers: { url: string; stop(): unknown }[];
let slack: Slack;
let bundle: object;
let document;
let client: ReturnType<typeof clientOf>;
let user: string;

beforeAll(async () => {
  const backend = await serve((_request, response) => {
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    response.end('data: {"type":"text","text":"Hi"}\n\ndata: {"type":"done","text":"Hi"}\n\n');
  });
  const upstream = await startMcpServer(["lookup_order"], () => ({ content: [] }));
  slack = await startSlack();
  provider = await startProvider();
  servers = [backend, upstream, slack, provider];
  const may = (resourceType: string) => ({ action: "*", resourceType });
  const assistant = {
    backend: { url: backend.url, protocol: "frames" },
    delegates: ["helper"],
    model: provider.settings,
    ifClosed: "wait",
    tools: SHOP_TOOLS.map((tool) => ({ ...tool, ...(tool.authorize && { remember: true }) })),
  };
  const router = {
    type: "mcp-router",
    attach: undefined,
    tools: [SHOP_TOOLS[0]],
    mcp: [{ name: "shop", url: upstream.url }],
  };
  const rest = {
    defaultAgent: "assistant",
    channels: {
      slack: slack.settings(["acme"]),
      mail: { type: "bot", tenants: ["acme"], key: { secret: "BACKEND_MAIL" } },
    },
    resourceTypes: { order: { attributes: { owner: "string", total: "number" } } },
    roles: {
      member: {
        permissions: [
          ...["conversation", "tool", "audit", "policy", "member"].map(may),
          { ...may("order"), when: "resource.owner == principal.id || resource.total < 10.0" },
        ],
      },
    },
    restrictions: [
      { id: "hide", ...may("order"), obligations: [{ kind: "redact", fields: ["card"] }] },
    ],
  };
  bundle = JSON.parse(
    JSON.stringify(
      shopBundle({ assistant, helper: {}, patient: { deferAfter: "0s" }, router }, rest),
    ),
  );
  gateway = await startGateway({
    bundle,
    vars: { ...slack.vars, ...provider.vars, BACKEND_MAIL: "mail-key" },
    assets: join(ROOT, "public"),
  });
  document = (await gateway.request("GET", "/openapi.json")).body;
  client = clientOf(gateway, document);
  user = await gateway.token({ sub: "alice", tenant: "acme" });
});
afterAll(() => Promise.all([gateway, ...servers].map((server) => server.stop())));

async function ok(id: string, token?: string, body?: unknown, given = {}, headers = {}) {
  const reply = await client.call(id, { ...WHERE, ...given }, { token, body, headers });
  expect(reply.isListed, `${id}: ${JSON.stringify(reply.body)}`).toBe(true);
  return reply.body;
}

test("it is served with no token, to any page, and is fresh; if not, run `npm run schemas`", async () => {
  const headers = { Origin: "https://docs.example.com" };
  const reply = await gateway.request("GET", "/openapi.json", { headers });
  expect(reply.headers.get("Access-Control-Allow-Origin")).toBe("*");
  expect(reply.body).toEqual(openApiDocument());
});

test("it is valid OpenAPI 3.1, in which every reference leads somewhere", async () => {
  const validator = new Validator();
  expect(await validator.validate(structuredClone(document))).toEqual({ valid: true });
  expect(validator.version).toBe("3.1");
  expect(JSON.stringify(document)).not.toContain("__shared");
  expect(() => validator.resolveRefs()).not.toThrow();
  expect(client.operations.size).toBe(
    Object.values<object>(document.paths).flatMap(Object.keys).length,
  );
});

test("each operation that it says needs a token refuses a request with none", async () => {
  const given = {
    ...WHERE,
    agent: "router",
    version: 1,
    grantId: "g",
    authorizationId: "a",
    callId: "c",
    ...{ name: "n", keyId: "k", channel: "slack" },
  };
  for (const [id, { security }] of client.operations) {
    if (security.length > 0) expect((await client.call(id, given, {})).status, id).toBe(401);
  }
});

test("real requests and replies fit it, for every operation", async () => {
  await holdAndAnswerCalls();
  await deferAndLoseCall();
  await decide();
  await administer();
  await useChannels();
  await pauseAndUseKey();
  for (const id of ["getHealth", "getOpenApi", "listSignInOptions", "getAuthzenConfiguration"])
    await ok(id);
  const router = { agent: "router" };
  for (const id of ["getMcpSession", "deleteMcpSession", "getMcpResourceMetadata"]) {
    await ok(id, undefined, undefined, router);
  }
  const list = { jsonrpc: "2.0", id: 1, method: "tools/list" };
  await ok("mcp", user, list, router, { Accept: "application/json, text/event-stream" });

  const untried = [...client.operations.keys()].filter((id) => !client.succeeded.has(id));
  // Sockets and the console's files, which have no JSON reply.
  expect(untried).toEqual([
    "openSocket",
    "openSocketForDefaultAgent",
    "openConsole",
    "getConsoleFile",
  ]);
});

test("an error with details fits it too, and a reply with an unlisted field would not", async () => {
  const options = { token: gateway.adminToken, body: { version: 1, defaultRoles: ["nobody"] } };
  expect((await client.call("putBundle", {}, options)).body.error.details).toHaveLength(1);
  const change = { $ref: "#/components/schemas/Change" };
  expect(() => client.expectFit(change, { policyVersion: 1, more: true })).toThrow();
});

async function holdAndAnswerCalls() {
  const socket = await openSocket(gateway, { token: user, threadId: "t" });
  const key = { "Countersign-Backend-Key": gateway.backendKey };
  const { runToken } = await ok("openRun", user, { agent: "assistant", threadId: "t" }, {}, key);
  await ok("discoverTools", runToken, { agent: "assistant" });
  await ok("openChildRun", runToken, { agent: "helper" });
  await ok("getContext", runToken);
  const history = [{ role: "user", content: "Hi" }];
  for (const id of ["createChatCompletion", "createMessage", "countMessageTokens"]) {
    await ok(id, runToken, { model: provider.script([{ text: "Hi" }]).model, messages: history });
  }
  await ok("createResponse", runToken, { input: history });
  for (const id of ["listOpenAiModels", "listAnthropicModels"]) await ok(id, runToken);
  await ok("openResponsesSocket");

  for (const place of ["", "UnderChat", "ForDefaultAgent", "ForDefaultAgentUnderChat"]) {
    const call = { ...REFUND, toolCallId: `call${place}`, attempt: `attempt${place}` };
    const { authorizationId } = await ok("submitCall", runToken, call);
    await ok("listApprovals", user);
    await ok("getApproval", user, undefined, { authorizationId });
    await ok("getApprovalStatus", user, undefined, { authorizationId });
    await ok("answerApproval", user, { allow: true, remember: "10m" }, { authorizationId });
    expect((await ok("submitCall", runToken, call)).status).toBe("allowed");
    await ok("reportResult", runToken, { attempt: call.attempt, output: "done", isError: false });
    const { grants } = await ok(`listGrants${place}`, user);
    await ok(`revokeGrant${place}`, user, undefined, { grantId: grants[0].id });
    await ok(`getTranscript${place}`, user);
    await ok(`createTicket${place}`, user);
    await expect.poll(async () => (await ok("listThreads", user)).threads).not.toEqual([]);
  }
  const abandoned = { ...REFUND, toolCallId: "last", attempt: "last" };
  await ok("submitCall", runToken, abandoned);
  await ok("cancelCall", runToken, { attempt: "last" });
  expect((await ok("submitCall", runToken, abandoned)).status).toBe("denied");
  await ok("endRun", runToken);

  await ok("chat", user, { threadId: "t", message: "Hello" });
  await ok("chatForDefaultAgent", user, { threadId: "t" }, {}, { "X-Agent-Stop": "1" });
  await ok("getTranscript", user);
  await socket.next("text");
  await socket.close();
  client.expectFit({ items: { $ref: "#/components/schemas/ServerFrame" } }, socket.frames);
}

async function deferAndLoseCall() {
  const agent = "patient";
  const token = await gateway.token({ sub: "carol", tenant: "acme" });
  const socket = await openSocket(gateway, { token, agent, threadId: "t" });
  const key = { "Countersign-Backend-Key": gateway.backendKey };
  const { runToken } = await ok("openRun", token, { agent, threadId: "t" }, {}, key);
  await ok("discoverTools", runToken, { agent });
  const call = { ...REFUND, toolCallId: "deferred", attempt: "first", canDefer: true };
  const { callId, authorizationId, resumeId } = await ok("submitCall", runToken, call);
  const early = await client.call("openRun", {}, { headers: key, body: { agent, resumeId } });
  expect(early.body.error.details).toEqual({ state: "pending" });
  await ok("answerApproval", token, { allow: true }, { authorizationId });
  await ok("getApprovalStatus", token, undefined, { authorizationId });

  const resumed = await ok("openRun", undefined, { agent, resumeId }, {}, key);
  await ok("discoverTools", resumed.runToken, { agent });
  expect((await ok("submitCall", resumed.runToken, call)).status).toBe("allowed");
  await ok("submitCall", runToken, { ...call, attempt: "repeat" });
  await ok("getTranscript", token, undefined, { agent });
  await socket.next(({ repeats }) => repeats);
  await socket.close();
  client.expectFit({ items: { $ref: "#/components/schemas/ServerFrame" } }, socket.frames);

  // An erasure gives up on a missing result at once.
  const erase = "/v1/admin/tenants/acme/members/carol/conversations";
  await gateway.request("DELETE", erase, { token: gateway.adminToken });
  expect((await ok("listUnknownCalls", user, undefined, { state: "unknown" })).calls).toHaveLength(
    1,
  );
  await ok("settleOutcome", user, { outcome: "not_run" }, { callId });
}

async function decide() {
  const order = { type: "order", id: "A1" };
  for (const tenantId of ["acme", "other"]) {
    await ok("can", user, {
      action: "read",
      resource: { ...order, tenantId, attributes: { total: 1 } },
    });
  }
  await ok("filterTools", user, { agent: "assistant" });
  await ok("scope", user, { resourceType: "order", sql: "postgres" });
  const evaluation = {
    subject: { type: "user", id: "bob" },
    action: { name: "read" },
    resource: order,
  };
  await ok("evaluate", user, evaluation);
  const others = [{ ...order, properties: { total: 1 } }, { type: "audit", id: "log" }, {}];
  await ok("evaluateBatch", user, {
    ...evaluation,
    evaluations: others.map((resource) => ({ resource })),
  });
}

async function administer() {
  const admin = gateway.adminToken;
  const documents = {
    Bundle: bundle,
    TenantPolicy: {
      restrictions: [{ id: "no", action: "read", resourceType: "order", deny: "No." }],
    },
    Member: { roles: ["member"], attributes: { region: "eu" } },
  };
  for (const [id, content] of Object.entries(documents)) {
    const { policyVersion: version } = await ok(`put${id}`, admin, content);
    for (const action of [
      `get${id}`,
      `list${id}Versions`,
      `get${id}Version`,
      `restore${id}Version`,
    ]) {
      await ok(action, admin, undefined, { version, limit: 1 });
    }
  }
  for (const token of [admin, user]) {
    await ok("getMe", token);
    await ok("explain", token, { call: { tool: "refund_order", input: REFUND.input } });
  }
  await expect.poll(() => gateway.audit("acme", { kind: "executed" })).toHaveLength(5);
  for (const id of [
    ...["listTenantPolicyProblems", "listBundleNames", "listMembers", "searchAudit"],
    ...["sealAudit", "getSealStatus", "listCheckpoints", "listTenants"],
    ...["getAuditStats", "getDiagnostics", "removeMember", "eraseConversations"],
  ]) {
    await ok(id, admin);
  }
}

async function useChannels() {
  const channel = { channel: "slack" };
  const member = { roles: [], identities: { mail: "alice@example.com" } };
  await ok("putMember", gateway.adminToken, member, { principal: "alice" });
  await ok("sendLinkCode", user, { user: "UALICE" }, channel);
  await ok("linkIdentity", user, { code: slack.codeSentTo("UALICE") }, channel);
  await ok("listIdentities", user);

  const run = await attachRun(gateway, { token: user, threadId: "channels" });
  const { authorizationId } = await run.attempt(REFUND.tool, REFUND.input).ask();
  await ok("listApprovals", user, undefined, { order: "needsYou" });
  const message = await vi.waitUntil(() => slack.about(authorizationId)[0], 15_000);
  const { body, headers } = slack.interaction(message, "Allow", "USTRANGER");
  await ok("takeSlackInteraction", undefined, body, { name: "slack" }, headers);
  const answer = { tenantId: "acme", user: "alice@example.com", allow: false };
  const key = { "Countersign-Backend-Key": "mail-key" };
  await ok("answerThroughBot", undefined, answer, { name: "mail", authorizationId }, key);
  await ok("unlinkIdentity", user, undefined, channel);
}

async function pauseAndUseKey() {
  const admin = gateway.adminToken;
  const name = { name: "incident" };
  await ok("putPause", user, { reason: "Wrong refunds.", tool: "refund_order" }, name);
  expect((await ok("listPauses", admin)).pauses).toHaveLength(1);
  await ok("liftPause", admin, undefined, name);

  const { id, key } = await ok("createKey", admin, { principalId: "bob", agent: "assistant" });
  await ok("openRun", key, { agent: "assistant", threadId: "t" });
  expect((await ok("listKeys", admin)).keys).toHaveLength(1);
  await ok("revokeKey", admin, undefined, { keyId: id });
}
