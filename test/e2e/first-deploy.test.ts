import { attach } from "countersign/guard";
import { Response as WorkerResponse } from "miniflare";
import { expect, onTestFinished, test } from "vitest";
import { officeBundle } from "../support/approvals.ts";
import { startGateway } from "../support/gateway.ts";
import { connectMcp, serve } from "../support/mcp.ts";

const EVENT_STREAM = { headers: { "Content-Type": "text/event-stream" } };
const sse = (...events) => events.map((it) => `data: ${JSON.stringify(it)}\n\n`).join("");

async function start(backend, options = {}) {
  const bundle = officeBundle({ assistant: { backend: { protocol: "ai-sdk", ...backend } } });
  const gateway = await startGateway({ bundle, ...options });
  onTestFinished(gateway.stop);
  const token = await gateway.token({ roles: ["support"] });
  async function say(message, more = {}) {
    const body = { threadId: "thread-1", message, ...more };
    const path = "/v1/agents/assistant/chat";
    return JSON.stringify((await gateway.request("POST", path, { token, body })).body);
  }
  async function diagnose() {
    const reply = await gateway.request("GET", "/v1/admin/diagnostics", {
      token: gateway.adminToken,
    });
    return reply.body.findings;
  }
  return { gateway, bundle, token, say, diagnose };
}

async function serverAnswering(status, page, headers = {}) {
  const server = await serve((_request, response) => response.writeHead(status, headers).end(page));
  onTestFinished(server.stop);
  return server.url;
}

test("a backend and an MCP server are reached through their service bindings", async () => {
  const seen = [];
  async function BACKEND(request) {
    seen.push(`${request.method} ${request.url}`);
    if (!request.url.endsWith("/mcp")) {
      const reply = sse({ type: "text-delta", delta: "Bound" }, { type: "finish" });
      return new WorkerResponse(reply, EVENT_STREAM);
    }
    const { id } = await request.json();
    const tools = [{ name: "lookup_order", inputSchema: { type: "object" } }];
    return WorkerResponse.json({ id, result: { supportedVersions: ["2026-07-28"], tools } });
  }
  const through = { url: "https://backend.invalid/chat", service: "BACKEND" };
  const { gateway, bundle, token, say, diagnose } = await start(through, { services: { BACKEND } });
  expect(await say("Hello")).toContain("Bound");
  expect(await diagnose()).toContainEqual(
    expect.objectContaining({ check: "backends", status: "ok" }),
  );
  expect(seen).toEqual([`POST ${through.url}`, `OPTIONS ${through.url}`]);

  const mcp = [{ name: "crm", url: "https://backend.invalid/mcp", service: "BACKEND" }];
  bundle.agents.crm = {
    type: "mcp-router",
    mcp,
    tools: [{ name: "lookup_order", effect: "read" }],
  };
  await gateway.publish(bundle);
  const client = await connectMcp("stateless", gateway.url, "crm", token);
  expect(JSON.stringify(await client.list().finally(client.close))).toContain("lookup_order");
});

test("a service that is not bound is named, and its url is not tried instead", async () => {
  const requests = [];
  const server = await serve((request, response) => response.end(String(requests.push(request))));
  onTestFinished(server.stop);
  const { say, diagnose } = await start({ url: server.url, service: "BACKEND" });
  expect(await say("Hello")).toContain("the service BACKEND is not bound");
  expect(JSON.stringify(await diagnose())).toContain("agents.assistant.backend.service: the");
  expect(requests).toEqual([]);
});

test("the guard sends through a binding or a function, also in the run that it opens", async () => {
  const gateway = await startGateway({ bundle: officeBundle({ assistant: {} }) });
  onTestFinished(gateway.stop);
  const url = "https://gateway.invalid";
  const binding = {
    to: gateway.url,
    fetch(address, init) {
      return fetch(address.replace(url, this.to), init);
    },
  };
  const token = await gateway.token({ roles: ["support"] });
  for (const through of [binding, binding.fetch.bind(binding)]) {
    const options = { agent: "assistant", threadId: "t", token, key: gateway.backendKey };
    await using run = await attach({ ...options, url, fetch: through });
    expect(await run.discover(["refund_order"])).toEqual(["refund_order"]);
  }
});

test("error 1042 is told from a server's own 404 by doctor, a run and the guard", async () => {
  const url = await serverAnswering(404, "error code: 1042");
  const { say, diagnose } = await start({ url });
  expect(await diagnose()).toContainEqual({
    check: "backends",
    status: "failed",
    message: expect.stringContaining("error 1042"),
    repair: expect.stringContaining("agents.assistant.backend.service"),
  });
  expect(await say("Hello")).toContain("a Worker needs agents.assistant.backend.service");
  await expect(attach({ agent: "a", threadId: "t", token: "t", key: "k", url })).rejects.toThrow(
    'pass a service binding as the option "fetch"',
  );
});

test("doctor takes Cloudflare's other pages for failures, and a server's own 404 for none", async () => {
  const { gateway, bundle, diagnose } = await start({ url: await serverAnswering(404, "No") });
  const pages = {
    blocked: await serverAnswering(403, '<h1>Error <span class="cf-error-code">1020</span></h1>'),
    challenged: await serverAnswering(403, "", { "cf-mitigated": "challenge" }),
  };
  for (const [name, url] of Object.entries(pages)) {
    bundle.agents[name] = { ...bundle.agents.assistant, backend: { url, protocol: "frames" } };
  }
  await gateway.publish(bundle);
  expect((await diagnose()).filter(({ check }) => check === "backends")).toMatchObject([
    { status: "ok" },
    { status: "failed", message: expect.stringContaining("with error 1020") },
    { status: "failed", message: expect.stringContaining("with a challenge") },
  ]);
});

const MIB = 2 ** 20;
const ANSWER = "é".repeat(100_000);
const REPLIES = {
  "ai-sdk": [{ type: "text-delta", delta: ANSWER }, { type: "finish" }],
  "ag-ui": [{ type: "TEXT_MESSAGE_CHUNK", delta: ANSWER }, { type: "RUN_FINISHED" }],
  frames: [{ type: "text", text: ANSWER }, { type: "done" }],
};

/** A backend behind a body limit of 1 MiB. */
function limitedBackend(protocol) {
  const requests = [];
  async function BACKEND(request) {
    const text = await request.text();
    if (Buffer.byteLength(text) > MIB) return new WorkerResponse("", { status: 413 });
    requests.push({ ...JSON.parse(text), note: request.headers.get("Countersign-History") });
    return new WorkerResponse(sse(...REPLIES[protocol]), EVENT_STREAM);
  }
  const backend = { url: "https://backend.invalid/", service: "BACKEND", protocol };
  return { requests, backend, options: { services: { BACKEND } } };
}

test("a backend that refuses a long history gets an error that names historyLimit", async () => {
  const { backend, options } = limitedBackend("ai-sdk");
  const { say } = await start(backend, options);
  for (let turn = 1; turn < 7; turn++) await say(`Turn ${turn}`);
  expect(await say("Turn 7")).toContain("set agents.assistant.backend.historyLimit");
});

test.each(Object.keys(REPLIES))("historyLimit leaves out whole old turns, in %s", async (name) => {
  const { requests, backend, options } = limitedBackend(name);
  const { say } = await start({ ...backend, historyLimit: 500_000 }, options);
  for (let turn = 1; turn <= 8; turn++) await say(`Turn ${turn}`);

  expect(requests.map(({ note }) => note)).toEqual([
    null,
    null,
    null,
    ...Array(5).fill("truncated"),
  ]);
  const { messages } = requests[7];
  expect(messages[0].role).toBe("user");
  expect(JSON.stringify(messages).match(/Turn \d/g)).toEqual(["Turn 6", "Turn 7", "Turn 8"]);
});

test("a client's own history is limited too, less its instructions and its newest turn", async () => {
  const { requests, backend, options } = limitedBackend("ai-sdk");
  const { say } = await start({ ...backend, historyLimit: 1 }, options);
  const messages = ["system", "user", "assistant", "user"].map((role, index) => ({
    id: `m${index}`,
    role,
    parts: [{ type: "text", text: "Hello" }],
  }));
  await say(undefined, { messages });
  expect(requests[0].messages.map(({ id }) => id)).toEqual(["m0", "m3"]);
});

test("JURISDICTION can change until the first publish, and is then refused with the reason", async () => {
  const gateway = await startGateway({ vars: { JURISDICTION: "us" } });
  onTestFinished(gateway.stop);
  const health = () => gateway.request("GET", "/health");
  expect((await health()).status).toBe(200);
  await gateway.restart({ JURISDICTION: "eu" });
  await gateway.publish({ version: 1 });

  for (const JURISDICTION of ["us", undefined]) {
    await gateway.restart({ JURISDICTION });
    const { status, body } = await health();
    expect([status, body.error.message]).toEqual([503, expect.stringContaining('must stay "eu"')]);
  }
  const doctor = await gateway.request("GET", "/v1/admin/diagnostics", {
    token: gateway.adminToken,
  });
  expect(JSON.stringify(doctor.body)).toContain("JURISDICTION must stay");
  await gateway.restart({ JURISDICTION: "eu" });
  expect((await health()).status).toBe(200);
});

test("a deployment that was in use without JURISDICTION cannot be given one", async () => {
  const gateway = await startGateway({ bundle: { version: 1 } });
  onTestFinished(gateway.stop);
  await gateway.restart({ JURISDICTION: "eu" });
  expect((await gateway.request("GET", "/health")).body.error.message).toContain("must stay unset");
});
