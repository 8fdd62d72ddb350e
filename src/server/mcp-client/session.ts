/** Agreeing on a revision with an MCP server, and keeping a 2025 session alive. */
import { ProtocolError } from "@modelcontextprotocol/server";
import type { McpServer } from "../../core/policy/agent.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { objectOf, stringOf } from "../../core/protocol/json.ts";
import { TIMING } from "../../core/protocol/limits.ts";
import { PRINCIPAL_HEADER, TENANT_HEADER } from "../../core/protocol/runs.ts";
import { backendHeaders, type Env, serviceBinding } from "../settings/settings.ts";
import {
  type Connection,
  IMPLEMENTATION,
  messagesOf,
  NoResponseError,
  request,
  STATELESS_VERSION,
  send,
  takeMessage,
  tell,
} from "./request.ts";

const LATEST_SESSION_VERSION = "2025-11-25";
/** A 2025 server may leave an unknown method unanswered. */
const DISCOVER_MS = 3000;

export type Who = Pick<Identity, "principalId" | "tenantId">;

export interface Session extends Pick<Connection, "sessionId"> {
  version: string;
  hasLogging?: boolean;
}

export function connectionTo(
  env: Env,
  server: Pick<McpServer, "url" | "service" | "headers">,
  who: Who,
  session?: Session,
): Connection {
  const headers = backendHeaders(env, server.headers);
  headers.set(PRINCIPAL_HEADER, encodeURIComponent(who.principalId));
  headers.set(TENANT_HEADER, encodeURIComponent(who.tenantId));
  const service = serviceBinding(env, server.service);
  const { version, sessionId } = session ?? {};
  return { url: server.url, service, headers, version, sessionId };
}

/** Servers refuse `server/discover` in every possible way, so any failure leads to `initialize`. */
export async function openSession(connection: Connection): Promise<Session> {
  const signal = AbortSignal.timeout(TIMING.mcpListMs);
  const stateless = { ...connection, version: STATELESS_VERSION };
  const options = { signal: AbortSignal.timeout(DISCOVER_MS) };
  const discovered = await request(stateless, "server/discover", {}, options).catch(
    () => undefined,
  );
  const versions = discovered?.result.supportedVersions;
  if (Array.isArray(versions) && versions.includes(STATELESS_VERSION)) {
    return { version: STATELESS_VERSION };
  }

  const params = {
    protocolVersion: LATEST_SESSION_VERSION,
    capabilities: {},
    clientInfo: IMPLEMENTATION,
  };
  const { result, sessionId } = await request(connection, "initialize", params, { signal }).catch(
    async (error: unknown) => {
      // A stateless server that was merely slow, as on a cold start, refuses `initialize`.
      if (!options.signal.aborted) throw error;
      return request(stateless, "server/discover", {}, { signal });
    },
  );
  if (result.supportedVersions) return { version: STATELESS_VERSION };
  const agreed = stringOf(result.protocolVersion);
  const version = /^\d{4}-\d\d-\d\d$/.test(agreed) ? agreed : LATEST_SESSION_VERSION;
  await tell({ ...connection, version, sessionId }, { method: "notifications/initialized" });
  return { version, sessionId, hasLogging: objectOf(result.capabilities).logging !== undefined };
}

/** It never rejects: a server that cannot be told expires the session by itself. */
export async function closeSession(connection: Connection): Promise<void> {
  if (!connection.sessionId) return;
  await send(connection, { method: "DELETE", signal: AbortSignal.timeout(DISCOVER_MS) }).then(
    ({ body }) => body?.cancel(),
    () => {},
  );
}

/**
 * Reads a session's own stream, until `signal` aborts. Some servers end a session whose pings go
 * unanswered there, and some send a tool's requests there. `onOpen` says whether there is such a stream.
 */
export async function listen(
  connection: Connection,
  signal: AbortSignal,
  onOpen: (isServed: boolean) => void,
): Promise<void> {
  const response = await send(connection, { signal });
  onOpen(response.ok || response.status === 409);
  for await (const message of messagesOf(response)) await takeMessage(connection, message);
}

/** Why a server could not be asked, in our own words: its reply may repeat a header. */
export function causeOf(error: unknown): string {
  if (error instanceof CountersignError) {
    return error.code === "backend_unavailable"
      ? error.message
      : `cannot be asked: ${error.message}`;
  }
  if (error instanceof NoResponseError && error.status >= 300) {
    return `answered ${error.status}${error.status < 400 ? ", and redirects are not followed" : ""}`;
  }
  return error instanceof ProtocolError
    ? `answered with the MCP error ${error.code}`
    : "could not be reached, or did not answer in MCP";
}
