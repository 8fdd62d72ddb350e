/**
 * One JSON-RPC request to an MCP server, over Streamable HTTP. The SDK's client is not used: it lives
 * no longer than one Worker request, and it drops a whole reply for one member that strays from the schema.
 */

import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  PROTOCOL_VERSION_META_KEY,
  ProtocolError,
  ProtocolErrorCode,
} from "@modelcontextprotocol/server";
import { createParser } from "eventsource-parser";
import { CountersignError } from "../../core/protocol/errors.ts";
import {
  endOfString,
  isJsonObject,
  type Json,
  type JsonObject,
  objectOf,
  parseJson,
  stringOf,
} from "../../core/protocol/json.ts";
import { formatBytes, LIMITS } from "../../core/protocol/limits.ts";
import { randomId } from "../clock.ts";
import { isEventStream, sendRequest, textOf } from "../outbound.ts";

export const IMPLEMENTATION = { name: "countersign", version: "1" };
export const STATELESS_VERSION = "2026-07-28";
export const SESSION_HEADER = "Mcp-Session-Id";

const RESUME = { tries: 3, delayMs: 500, leastDelayMs: 100, longestDelayMs: 5000 };
const OUTLINE_PIECES = 1024;

/** A server, and what has been agreed with it. */
export interface Connection {
  url: string;
  service?: Fetcher;
  headers: Headers;
  /** Absent before `initialize`. */
  version?: string;
  sessionId?: string;
}

export interface RequestOptions {
  signal?: AbortSignal;
  /** The values of a tool's `x-mcp-header` arguments, by those headers' names. */
  parameters?: Record<string, string>;
  onNotification?(method: string, params: JsonObject): void;
}

/** The server refused the request as HTTP, or said nothing that answers it. */
export class NoResponseError extends Error {
  readonly status: number;

  constructor(status: number) {
    super(`the MCP server answered ${status}, with no response`);
    this.status = status;
  }
}

/** The server gave its result, but with too many JSON values or levels to read. */
export class OversizedResultError extends CountersignError {
  readonly isError: boolean;

  constructor({ message }: CountersignError, isError: boolean) {
    super("too_large", message);
    this.isError = isError;
  }
}

export function isStateless({ version }: Pick<Connection, "version">): boolean {
  return version === STATELESS_VERSION;
}

/** Throws the server's own error as a `ProtocolError`. `sessionId` is set by a reply to `initialize`. */
export async function request(
  connection: Connection,
  method: string,
  params: JsonObject,
  options: RequestOptions = {},
): Promise<{ result: JsonObject; sessionId: string | undefined }> {
  const { signal, onNotification } = options;
  // Random, since the requests of several Workers share a session.
  const id = randomId();
  const _meta = {
    ...(isStateless(connection) && {
      [PROTOCOL_VERSION_META_KEY]: STATELESS_VERSION,
      [CLIENT_INFO_META_KEY]: IMPLEMENTATION,
      [CLIENT_CAPABILITIES_META_KEY]: {},
    }),
    ...objectOf(params._meta),
    ...(onNotification && { progressToken: id }),
  };
  const message = {
    id,
    method,
    params: Object.keys(_meta).length > 0 ? { ...params, _meta } : params,
  };
  try {
    const response = await post(connection, message, options);
    const { result, error } = await readResponse(connection, response, id, options);
    if (isJsonObject(error)) {
      const code = typeof error.code === "number" ? error.code : ProtocolErrorCode.InternalError;
      throw new ProtocolError(code, stringOf(error.message), error.data);
    }
    const sessionId = response.headers.get(SESSION_HEADER) ?? undefined;
    return { result: isJsonObject(result) ? result : { content: result ?? [] }, sessionId };
  } catch (error) {
    // In the 2025 revisions, closing a request does not cancel it.
    if (signal?.aborted && connection.version && !isStateless(connection)) {
      await tell(connection, { method: "notifications/cancelled", params: { requestId: id } });
    }
    throw error;
  }
}

/** Sends a notification or a response. It never rejects, and waits only briefly. */
export async function tell(connection: Connection, message: JsonObject): Promise<void> {
  await post(connection, message, { signal: AbortSignal.timeout(RESUME.longestDelayMs) }).then(
    ({ body }) => body?.cancel(),
    () => {},
  );
}

export function send(
  connection: Connection,
  init: RequestInit,
  more: Record<string, string> = {},
): Promise<Response> {
  const headers = new Headers(connection.headers);
  headers.set("Accept", "application/json, text/event-stream");
  if (connection.version) headers.set("Mcp-Protocol-Version", connection.version);
  if (connection.sessionId) headers.set(SESSION_HEADER, connection.sessionId);
  for (const [name, value] of Object.entries(more)) headers.set(name, value);
  return sendRequest(connection.url, { ...init, headers }, connection.service);
}

function post(
  connection: Connection,
  message: JsonObject,
  { signal, parameters }: RequestOptions,
): Promise<Response> {
  const headers: Record<string, string> = { "Content-Type": "application/json" };
  if (isStateless(connection)) {
    const { name, uri } = objectOf(message.params);
    headers["Mcp-Method"] = stringOf(message.method);
    if (name ?? uri) headers["Mcp-Name"] = headerValueOf(stringOf(name ?? uri));
    for (const [key, value] of Object.entries(parameters ?? {})) {
      headers[`Mcp-Param-${key}`] = headerValueOf(value);
    }
  }
  const body = JSON.stringify({ jsonrpc: "2.0", ...message });
  return send(connection, { method: "POST", body, signal }, headers);
}

function headerValueOf(text: string): string {
  const isPlain = /^[!-~]([\t -~]*[!-~])?$/.test(text) && !text.startsWith("=?base64?");
  return isPlain ? text : `=?base64?${new TextEncoder().encode(text).toBase64()}?=`;
}

/** A server may end its stream early, and expect to be asked for the rest. */
async function readResponse(
  connection: Connection,
  first: Response,
  id: string,
  options: RequestOptions,
): Promise<JsonObject> {
  const position: StreamPosition = {};
  for (let response = first, failures = 0; ; ) {
    const before = position.lastEventId;
    try {
      for await (const message of messagesOf(response, position)) {
        if (isResponse(message, id, response, connection)) return message;
        await takeMessage(connection, message, options.onNotification);
      }
    } catch (error) {
      if (position.lastEventId === undefined || error instanceof CountersignError) throw error;
    }
    const { lastEventId, retryMs } = position;
    // A server that names a delay expects to be polled, and may have nothing new for a long time.
    const isPolled = retryMs !== undefined && response.ok && isEventStream(response.headers);
    failures = isPolled || lastEventId !== before ? 0 : failures + 1;
    if (lastEventId === undefined || failures >= RESUME.tries) {
      throw new NoResponseError(first.status);
    }
    const { signal } = options;
    const delayMs = Math.max(retryMs ?? RESUME.delayMs, RESUME.leastDelayMs);
    await scheduler.wait(Math.min(delayMs, RESUME.longestDelayMs), { signal });
    response = await send(connection, { signal }, { "Last-Event-ID": lastEventId });
  }
}

/** An error that says that the session is gone is no response, since the request can be sent again. */
function isResponse(
  message: JsonObject,
  id: string,
  { ok, status }: Response,
  { sessionId }: Connection,
): boolean {
  if ("method" in message) return false;
  if (ok) return message.id === id || (message.id == null && "error" in message);
  const isAboutSession =
    status === 404 || /session/i.test(stringOf(objectOf(message.error).message));
  return message.id === id && !(sessionId && status < 500 && isAboutSession);
}

/** Takes what a server sends of its own accord. A request is answered at once, so that no tool hangs on it. */
export async function takeMessage(
  connection: Connection,
  { id, method, params }: JsonObject,
  onNotification?: RequestOptions["onNotification"],
): Promise<void> {
  if (typeof method !== "string") return;
  if (id === undefined) return onNotification?.(method, objectOf(params));
  const error = { code: ProtocolErrorCode.MethodNotFound, message: notRelayed([method]) };
  await tell(connection, method === "ping" ? { id, result: {} } : { id, error });
}

export function notRelayed(methods: string[]): string {
  return `the MCP server asked for ${methods.join(" and ")}, which the gateway relays only if both it and the client speak revision ${STATELESS_VERSION}, and nothing is redacted`;
}

interface StreamPosition {
  lastEventId?: string;
  retryMs?: number;
}

/** The messages of a reply, which is JSON or an event stream. Whatever is not a message is passed over. */
export async function* messagesOf(
  response: Response,
  position: StreamPosition = {},
): AsyncGenerator<JsonObject> {
  const isStream = isEventStream(response.headers);
  const texts: string[] = [];
  const parser = createParser({
    onEvent({ id, data }) {
      if (id) position.lastEventId = id;
      texts.push(data);
    },
    onRetry(ms) {
      position.retryMs = ms;
    },
  });
  let [whole, length] = ["", 0];
  for await (const text of textOf(response)) {
    length += text.length;
    if (length > LIMITS.replyLength) {
      const message = `its reply is past the limit of ${formatBytes(LIMITS.replyLength)}`;
      throw new CountersignError("too_large", message);
    }
    if (isStream) parser.feed(text);
    else whole += text;
    yield* texts.splice(0).flatMap(messagesIn);
  }
  // Some servers leave the last event unterminated.
  parser.feed("\n\n");
  yield* [whole, ...texts].flatMap(messagesIn);
}

function messagesIn(text: string): JsonObject[] {
  let value: Json;
  try {
    value = parseJson(text, "its reply", "keep");
  } catch (error) {
    if (error instanceof CountersignError && error.code === "too_large")
      return oversized(text, error);
    return [];
  }
  return [value].flat().filter(isJsonObject);
}

/** A notification that is too large is passed over, and an error loses its data. */
function oversized(text: string, error: CountersignError): JsonObject[] {
  const message = objectOf(parseJson(outlineOf(text, error), "its reply", "keep"));
  if ("method" in message && !("id" in message)) return [];
  if (!("result" in message)) return [message];
  const { resultType = "complete", isError } = objectOf(message.result);
  throw resultType === "complete" ? new OversizedResultError(error, Boolean(isError)) : error;
}

/** The outer two levels of a JSON text, with null for each array or object below them. */
function outlineOf(text: string, ifTooLong: Error): string {
  const pieces: string[] = [];
  let [depth, from] = [0, 0];
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (char === '"') at = endOfString(text, at);
    else if ((char === "[" || char === "{") && ++depth === 3) pieces.push(text.slice(from, at));
    else if ((char === "]" || char === "}") && depth-- === 3) from = at + 1;
    if (pieces.length > OUTLINE_PIECES) throw ifTooLong;
  }
  return [...pieces, text.slice(from)].join("null");
}
