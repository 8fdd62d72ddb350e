import { randomUUID } from "node:crypto";
import { createServer, type IncomingHttpHeaders, type RequestListener } from "node:http";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { Client as Client2025 } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as Transport2025 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { Server as Server2025 } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler, Server } from "@modelcontextprotocol/server";
import { createServer as createEverything } from "@modelcontextprotocol/server-everything/dist/server/index.js";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";

const INFO = { name: "test", version: "1" };

export async function serve(listener: RequestListener) {
  const server = createServer(listener);
  return { url: `${loopbackUrl(await listen(server))}/mcp`, stop: () => close(server) };
}

export function jsonResult(value: object) {
  return { content: [{ type: "text", text: JSON.stringify(value) }], structuredContent: value };
}

export type McpTestServer = Awaited<ReturnType<typeof startMcpServer>>;

/** A server of the stateless revision alone. It lists two tools a page, and records its calls. */
export async function startMcpServer(names: readonly string[], run, listing: object = {}) {
  const calls: { tool: string; input: object; principal: string; tenant: string }[] = [];
  const requests: IncomingHttpHeaders[] = [];

  function factory({ requestInfo: { headers } }) {
    const server = new Server(INFO, { capabilities: { tools: {} } });
    server.setRequestHandler("tools/list", ({ params }) => {
      const start = Number(params?.cursor ?? 0);
      const page = names.slice(start, start + 2);
      return {
        tools: page.map((name) => ({ name, inputSchema: { type: "object" }, ...listing })),
        nextCursor: start + 2 < names.length ? String(start + 2) : undefined,
      };
    });
    server.setRequestHandler("tools/call", ({ params }, { mcpReq }) => {
      const [principal, tenant] = ["Principal", "Tenant"].map((name) =>
        decodeURIComponent(headers.get(`Countersign-${name}`)),
      );
      const call = { tool: params.name, input: params.arguments, principal, tenant };
      calls.push(call);
      return run(call, mcpReq);
    });
    return server;
  }

  const handler = toNodeHandler(createMcpHandler(factory, { legacy: "reject" }));
  const served = await serve((request, response) => {
    requests.push(request.headers);
    handler(request, response);
  });
  return { ...served, calls, requests };
}

/** The reference server, with 2025 sessions. Its own entry listens on every interface. */
export async function startReferenceServer() {
  const sessions = new Map<string, StreamableHTTPServerTransport>();
  const served = await serve(async (request, response) => {
    let transport = sessions.get(String(request.headers["mcp-session-id"]));
    if (!transport) {
      const { server, cleanup } = createEverything();
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => void sessions.set(id, transport),
        onsessionclosed: (id) => {
          sessions.delete(id);
          cleanup(id);
        },
      });
      await server.connect(transport);
    }
    await transport.handleRequest(request, response);
  });
  return { ...served, sessions };
}

/**
 * A server of the 2025 revisions alone, with sessions. `handle` answers every request, and gets an object
 * that lasts as long as its session.
 */
export async function startSessionServer(
  handle,
  { options = {}, before = (_request, _response) => false } = {},
) {
  const sessions = new Map<string, StreamableHTTPServerTransport>();
  const capabilities = {
    tools: {},
    logging: {},
    prompts: {},
    completions: {},
    resources: { subscribe: true },
  };
  const served = await serve(async (request, response) => {
    if (before(request, response)) return;
    const id = request.headers["mcp-session-id"];
    let transport = sessions.get(String(id));
    if (id && !transport) return response.writeHead(404).end();
    if (!transport) {
      const server = new Server2025(INFO, { capabilities });
      const state = {};
      server.fallbackRequestHandler = async (message, extra) =>
        handle(message, { ...extra, server, state });
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => void sessions.set(id, transport),
        onsessionclosed: (id) => void sessions.delete(id),
        ...options,
      });
      await server.connect(transport);
    }
    await transport.handleRequest(request, response);
  });
  return { ...served, sessions };
}

export const REVISIONS = ["2025", "stateless"] as const;

/** An official client: the 1.x package for the 2025 revisions, and the 2.x one for the stateless. */
export async function connectMcp(
  revision: string,
  url: string,
  agent: string,
  token: string,
  capabilities = {},
) {
  const address = new URL(`${url}/v1/agents/${agent}/mcp`);
  const options = { requestInit: { headers: { Authorization: `Bearer ${token}` } } };
  const isOld = revision === "2025";
  const client = isOld
    ? new Client2025(INFO, { capabilities })
    : new Client(INFO, { capabilities, versionNegotiation: { mode: { pin: "2026-07-28" } } });
  await client.connect(
    new (isOld ? Transport2025 : StreamableHTTPClientTransport)(address, options),
  );
  return {
    client,
    list: () => client.listTools(),
    names: async () => (await client.listTools()).tools.map(({ name }) => name),
    call(name: string, input: object = {}, how: object = {}) {
      const params = { name, arguments: input };
      return isOld ? client.callTool(params, undefined, how) : client.callTool(params, how);
    },
    close: () => client.close(),
  };
}
