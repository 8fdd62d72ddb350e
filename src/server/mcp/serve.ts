import {
  createMcpHandler,
  isInitializeRequest,
  type ListToolsResult,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type Tool,
} from "@modelcontextprotocol/server";
import * as z from "zod";
import { misconfigurationEvent } from "../../core/audit/event.ts";
import { type Agent, findTool } from "../../core/policy/agent.ts";
import { mayBeRedacted } from "../../core/policy/tools.ts";
import { CountersignError, toErrorBody } from "../../core/protocol/errors.ts";
import type { Json, JsonObject } from "../../core/protocol/json.ts";
import { digestOf } from "../../core/protocol/tool-input.ts";
import { ClientStream } from "../client-stream.ts";
import { systemClock } from "../clock.ts";
import { logFailure } from "../log.ts";
import type { Env } from "../settings/settings.ts";
import { recordEvents } from "../tenant/client.ts";
import { callTool } from "./call-tool.ts";
import { isDeclared, misconfigurationsIn, reasonsOf, routeTo, survey } from "./directory.ts";
import type { Exchange, McpGuard } from "./guard.ts";
import { IMPLEMENTATION, Upstream } from "./upstream.ts";

const SESSION_HEADER = "Mcp-Session-Id";

export interface McpRequest {
  env: Env;
  agent: Agent;
  policyVersion: number;
  guard: McpGuard;
  request: Request;
  body: Json;
  waitUntil(work: Promise<unknown>): void;
}

const cancellation = z.object({
  method: z.literal("notifications/cancelled"),
  params: z.object({ requestId: z.union([z.string(), z.number()]) }),
});

/** Answers one POST of Streamable HTTP, in whichever revision it speaks. */
export async function serveMcp(incoming: McpRequest): Promise<Response> {
  const { request, body, guard, waitUntil } = incoming;
  const exchange = exchangeOf(incoming);
  // The call that it names is waiting in another request, perhaps in another isolate.
  for (const message of [body].flat()) {
    const requestId = cancellation.safeParse(message).data?.params.requestId;
    if (requestId !== undefined) await guard.cancel(await exchange.keyOf(requestId));
  }

  const handler = createMcpHandler(() => serverFor(exchange, waitUntil), { responseMode: "sse" });
  const bare = new Request(request.url, { method: "POST", headers: request.headers });
  bare.headers.set("Content-Type", "application/json");
  const reply = await handler.fetch(bare, { parsedBody: body });

  const headers = new Headers(reply.headers);
  // Nothing is stored under it. It tells apart the request ids of clients that share a run token.
  if (isInitializeRequest(body)) headers.set(SESSION_HEADER, crypto.randomUUID());
  const init = { status: reply.status, headers };
  const isStream = headers.get("Content-Type")?.startsWith("text/event-stream");
  if (!isStream || !reply.body) return new Response(reply.body, init);
  waitUntil(exchange.client.carry(reply.body));
  return new Response(exchange.client.body, init);
}

function exchangeOf(incoming: McpRequest): Exchange {
  const { env, agent, policyVersion, guard, request, waitUntil } = incoming;
  const { who } = guard;
  return {
    agent,
    guard,
    client: new ClientStream(),
    cancelsByClosing: (request.headers.get("Mcp-Protocol-Version") ?? "") >= "2026",
    keyOf: (requestId) => digestOf([request.headers.get(SESSION_HEADER), requestId]),
    async report(misconfigurations) {
      const events = misconfigurations.map((found) => {
        const resource = {
          type: found.mistake === "unreachable" ? "mcp-server" : "tool",
          id: found.id,
        };
        const subject = { who, agent: agent.name, policyVersion, action: "execute", resource };
        return misconfigurationEvent(systemClock(), subject, found);
      });
      // A failure to report one blocks no call.
      await recordEvents(env, events).catch((error: unknown) =>
        logFailure("misconfiguration_unrecorded", error),
      );
    },
    async withDirectory(work) {
      const upstreams = agent.mcp.map((server) => new Upstream(env, server, who));
      try {
        return await work(await survey(agent, upstreams));
      } finally {
        for (const upstream of upstreams) waitUntil(upstream.close());
      }
    },
  };
}

function serverFor(exchange: Exchange, waitUntil: McpRequest["waitUntil"]): Server {
  /** The work outlives a client that leaves, since its call must still be cancelled or reported. */
  function finish<T>(work: Promise<T>): Promise<T> {
    waitUntil(Promise.allSettled([work]));
    return work.catch((error: unknown) => {
      const { code, message } = toErrorBody(error);
      const { InvalidParams, InternalError } = ProtocolErrorCode;
      const isCallers = code === "invalid_input" || code === "too_large";
      if (!isCallers) logFailure("mcp_request_failed", error);
      throw new ProtocolError(isCallers ? InvalidParams : InternalError, message, { code });
    });
  }

  const server = new Server(IMPLEMENTATION, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", () => finish(listTools(exchange)));
  server.setRequestHandler("tools/call", async ({ params }, { mcpReq }) => {
    const input = (params.arguments ?? {}) as JsonObject;
    const result = await finish(callTool(exchange, params.name, input, mcpReq));
    return server.projectCallToolResult(result, undefined);
  });
  return server;
}

const UNAVAILABLE_KEY = "countersign/unavailable";

/** The tools that a server has, the bundle declares and the policy allows, on one page. */
export async function listTools(exchange: Exchange): Promise<ListToolsResult> {
  const { agent, guard } = exchange;
  const { policy } = await guard.policyContext();
  return exchange.withDirectory(async (directory) => {
    const { offers, outages } = directory;
    await exchange.report(misconfigurationsIn(directory));
    if (outages.length === agent.mcp.length) {
      throw new CountersignError("backend_unavailable", reasonsOf(outages));
    }

    const names = await guard.discover([...offers.keys()].filter((it) => isDeclared(agent, it)));
    const tools = names.flatMap((name): Tool | [] => {
      const route = routeTo(directory, name);
      const tool = findTool(agent, name);
      if (!tool || !("offer" in route)) return [];
      const { listing } = tool;
      const { title, description, inputSchema, outputSchema } = route.offer.tool;
      return {
        ...{ name, title, inputSchema },
        description: listing.description ?? description,
        // Clients refuse a result that lacks a field which the schema requires.
        outputSchema: mayBeRedacted(policy, agent, tool) ? undefined : outputSchema,
        annotations: {
          readOnlyHint: listing.effect === "read",
          destructiveHint: listing.effect === "destructive",
        },
      };
    });
    return outages.length > 0 ? { tools, _meta: { [UNAVAILABLE_KEY]: outages } } : { tools };
  });
}
