import {
  type CallToolResult,
  Client,
  type Progress,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  StreamableHTTPClientTransport,
  type Tool,
} from "@modelcontextprotocol/client";
import type { McpServer } from "../../core/policy/agent.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import type { JsonObject } from "../../core/protocol/json.ts";
import { LIMITS, TIMING } from "../../core/protocol/limits.ts";
import { PRINCIPAL_HEADER, TENANT_HEADER } from "../../core/protocol/runs.ts";
import { sendRequest } from "../outbound.ts";
import { backendHeaders, type Env } from "../settings/settings.ts";

export const IMPLEMENTATION = { name: "countersign", version: "1" };

export type Who = Pick<Identity, "principalId" | "tenantId">;

/** A server may use the id as its idempotency key. */
const CALL_ID_KEY = "countersign/callId";

/** The SDK gives every request a timeout. This is the longest that a timer can hold. */
const NO_TIMEOUT_MS = 2 ** 31 - 1;

/** One request's connection to one MCP server. Nothing of it is shared between callers. */
export class Upstream {
  readonly name: string;
  readonly #connect: () => StreamableHTTPClientTransport;
  readonly #client = new Client(IMPLEMENTATION, {
    versionNegotiation: { mode: "auto" },
    listMaxPages: LIMITS.mcpListPages,
  });
  #transport: StreamableHTTPClientTransport | undefined;

  constructor(env: Env, server: McpServer, who: Who) {
    this.name = server.name;
    this.#connect = () =>
      new StreamableHTTPClientTransport(new URL(server.url), {
        requestInit: { headers: headersFor(env, server, who), redirect: "manual" },
        fetch: fetchWithinLimits,
      });
  }

  /** Connects, and reads every page. */
  async listTools(): Promise<Tool[]> {
    const options = { signal: AbortSignal.timeout(TIMING.mcpListMs), timeout: TIMING.mcpListMs };
    this.#transport = this.#connect();
    await this.#client.connect(this.#transport, options);
    return (await this.#client.listTools(undefined, options)).tools;
  }

  /** Sends the call once, and waits for as long as the server works on it. */
  callTool(
    tool: Tool,
    { input, callId }: { input: JsonObject; callId: string },
    { signal, onprogress }: { signal: AbortSignal; onprogress(progress: Progress): void },
  ): Promise<CallToolResult> {
    return this.#client.callTool(
      { name: tool.name, arguments: input, _meta: { [CALL_ID_KEY]: callId } },
      {
        // Once the tool has run, a result that strays from its schema is still its result.
        toolDefinition: { ...tool, outputSchema: undefined },
        signal: AbortSignal.any([signal, this.#hangUp()]),
        timeout: NO_TIMEOUT_MS,
        onprogress,
      },
    );
  }

  async close(): Promise<void> {
    // A 2025 server keeps a session until it is told. One that cannot be told expires it.
    const told = this.#transport?.terminateSession().catch(() => {});
    await Promise.race([told, scheduler.wait(TIMING.mcpListMs)]);
    await this.#transport?.close();
  }

  /** Aborts when a reply's stream ends. The SDK would leave a missing result to the timeout. */
  #hangUp(): AbortSignal {
    const ended = new AbortController();
    const transport = this.#transport;
    if (!transport) throw new Error("a tool was called before its server was listed");
    const send = transport.send.bind(transport);
    // A result that did come is delivered first.
    const onRequestStreamEnd = (): void => void setTimeout(() => ended.abort(), 0);
    transport.send = (message, options) =>
      send(message, "method" in message ? { ...options, onRequestStreamEnd } : options);
    return ended.signal;
  }
}

/** Why a server could not be listed. The SDK's messages quote its address and its replies. */
export function causeOf(error: unknown): string {
  if (error instanceof CountersignError) return `cannot be asked: ${error.message}`;
  if (error instanceof SdkHttpError) {
    const isRedirect = error.status >= 300 && error.status < 400;
    return `answered ${error.status}${isRedirect ? ", and redirects are not followed" : ""}`;
  }
  if (error instanceof SdkError && error.code === SdkErrorCode.ListPaginationExceeded) {
    return `lists its tools on more than the limit of ${LIMITS.mcpListPages} pages`;
  }
  return error instanceof ProtocolError
    ? `answered with the MCP error ${error.code}`
    : "could not be reached, or did not answer in MCP";
}

/** What a server itself said of a call that it refused, as opposed to a failure on the way. */
export function refusalIn(error: unknown): string | undefined {
  return error instanceof ProtocolError ? error.message : undefined;
}

function headersFor(env: Env, server: McpServer, who: Who): Headers {
  const headers = backendHeaders(env, server.headers);
  headers.set(PRINCIPAL_HEADER, encodeURIComponent(who.principalId));
  headers.set(TENANT_HEADER, encodeURIComponent(who.tenantId));
  return headers;
}

async function fetchWithinLimits(url: string | URL, init?: RequestInit): Promise<Response> {
  // The stream for a server's notifications would hold a connection, and nothing reads it.
  if (init?.method === "GET" && !new Headers(init.headers).has("Last-Event-ID")) {
    return new Response(null, { status: 405 });
  }
  const response = await sendRequest(url, init);
  let bytes = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller): void {
      bytes += chunk.byteLength;
      if (bytes > LIMITS.replyLength) controller.error(new Error("the reply is too large"));
      else controller.enqueue(chunk);
    },
  });
  return new Response(response.body?.pipeThrough(counter), response);
}
