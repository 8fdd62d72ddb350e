import {
  createMcpHandler,
  isInitializeRequest,
  isInputRequiredResult,
  ProtocolError,
  ProtocolErrorCode,
  Server,
} from "@modelcontextprotocol/server";
import * as z from "zod";
import { toErrorBody } from "../../core/protocol/errors.ts";
import type { Json, JsonObject } from "../../core/protocol/json.ts";
import { logFailure } from "../log.ts";
import { IMPLEMENTATION, SESSION_HEADER } from "../mcp-client/request.ts";
import { callTool } from "./call-tool.ts";
import { McpExchange, type McpRequest } from "./exchange.ts";
import { listTools } from "./list-tools.ts";
import {
  authorize,
  complete,
  getPrompt,
  list,
  PROMPTS,
  RESOURCES,
  readResource,
  TEMPLATES,
} from "./resources.ts";

type WaitUntil = (work: Promise<unknown>) => void;

const cancellation = z.object({
  method: z.literal("notifications/cancelled"),
  params: z.object({ requestId: z.union([z.string(), z.number()]) }),
});

const CALLERS_FAULTS = ["invalid_input", "too_large", "forbidden"];

/** Answers one POST of Streamable HTTP, in whichever revision it speaks. */
export async function serveMcp(
  incoming: McpRequest,
  body: Json,
  waitUntil: WaitUntil,
): Promise<Response> {
  const { request, guard } = incoming;
  const exchange = new McpExchange(incoming);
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
  // Nothing is stored under it. It tells apart the request ids of clients that share a token.
  if (isInitializeRequest(body)) headers.set(SESSION_HEADER, crypto.randomUUID());
  const init = { status: reply.status, headers };
  const isStream = headers.get("Content-Type")?.startsWith("text/event-stream");
  if (!isStream || !reply.body) return new Response(reply.body, init);
  waitUntil(exchange.client.carry(reply.body));
  return new Response(exchange.client.body, init);
}

function serverFor(exchange: McpExchange, waitUntil: WaitUntil): Server {
  /** The work outlives a client that leaves, since its call must still be cancelled or reported. */
  function finish<T>(work: Promise<T>): Promise<T> {
    waitUntil(Promise.allSettled([work]));
    return work.catch((error: unknown) => {
      if (error instanceof ProtocolError) throw error;
      const { code, message } = toErrorBody(error);
      const { InvalidParams, InternalError } = ProtocolErrorCode;
      const isCallers = CALLERS_FAULTS.includes(code);
      if (!isCallers) logFailure("mcp_request_failed", error);
      throw new ProtocolError(isCallers ? InvalidParams : InternalError, message, { code });
    });
  }
  /** A server's own result is passed on unchecked. */
  const pass = (work: Promise<JsonObject>): Promise<never> => finish(work) as Promise<never>;

  const resources = exchange.agent.mcp.some((it) => it.resources);
  const prompts = exchange.agent.mcp.some((it) => it.prompts);
  const capabilities = {
    ...{ tools: {}, logging: {} },
    ...(resources && { resources: {} }),
    ...(prompts && { prompts: {} }),
    ...((resources || prompts) && { completions: {} }),
  };
  const server = new Server(IMPLEMENTATION, { capabilities });
  server.setRequestHandler("tools/list", () => finish(listTools(exchange)));
  server.setRequestHandler("tools/call", async ({ params }, { mcpReq }) => {
    const input = (params.arguments ?? {}) as JsonObject;
    const result = await finish(callTool(exchange, params.name, input, mcpReq));
    return isInputRequiredResult(result) ? result : server.projectCallToolResult(result, undefined);
  });
  server.setRequestHandler("logging/setLevel", ({ params }) =>
    finish(exchange.setLogLevel(params.level).then(() => ({}))),
  );
  if (resources) {
    server.setRequestHandler("resources/list", () => pass(list(exchange, RESOURCES)));
    server.setRequestHandler("resources/templates/list", () => pass(list(exchange, TEMPLATES)));
    server.setRequestHandler("resources/read", ({ params }, { mcpReq }) =>
      pass(readResource(exchange, params.uri, mcpReq)),
    );
    // No update is relayed, so `subscribe` is not advertised. Clients that ask anyway must not fail.
    server.setRequestHandler("resources/subscribe", ({ params }) =>
      finish(authorize(exchange, RESOURCES, params.uri).then(() => ({}))),
    );
    server.setRequestHandler("resources/unsubscribe", () => ({}));
  }
  if (prompts) {
    server.setRequestHandler("prompts/list", () => pass(list(exchange, PROMPTS)));
    server.setRequestHandler("prompts/get", ({ params }, { mcpReq }) =>
      pass(getPrompt(exchange, params, mcpReq)),
    );
  }
  if (resources || prompts) {
    server.setRequestHandler("completion/complete", ({ params }, { mcpReq }) =>
      pass(complete(exchange, params as JsonObject, mcpReq)),
    );
  }
  return server;
}
