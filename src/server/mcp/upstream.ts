import { LOG_LEVEL_META_KEY, ProtocolError, ProtocolErrorCode } from "@modelcontextprotocol/server";
import type { McpServer } from "../../core/policy/agent.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { type JsonObject, objectOf } from "../../core/protocol/json.ts";
import { LIMITS, TIMING } from "../../core/protocol/limits.ts";
import { objectsIn } from "../../core/protocol/transcript.ts";
import type { OpenSession } from "../conversation/mcp-sessions.ts";
import {
  isStateless,
  NoResponseError,
  type RequestOptions,
  request,
} from "../mcp-client/request.ts";
import { causeOf, connectionTo, type Session, type Who } from "../mcp-client/session.ts";
import type { Env } from "../settings/settings.ts";

/** MCP prescribes 404 for a session that is gone, but many servers answer 400 or 401. */
const FORGOTTEN = [400, 401, 404, 410];
/** Those that a server may also give for a tool that ran and failed. */
const AMBIGUOUS = [400, 404, 410];
/** Statuses that a server gives before it runs anything. */
const REFUSED = [...FORGOTTEN, 301, 302, 307, 308, 403, 405, 406, 413, 415, 429];

/** The request did not reach whatever would have run it. */
export class NotSentError extends CountersignError {
  constructor(cause: unknown) {
    super("backend_unavailable", causeOf(cause), undefined, { cause });
  }
}

export interface UpstreamOptions extends Omit<RequestOptions, "onNotification"> {
  /** What only a stateless server is sent, beside the other parameters. */
  stateless?: JsonObject;
  onNotification?(method: string, params: JsonObject, session: OpenSession): void;
}

/** One MCP server, as one caller reaches it: through the session that their conversation keeps. */
export class Upstream {
  readonly server: McpServer;
  readonly #env: Env;
  readonly #who: Who;
  readonly #open: (lost?: Session) => Promise<OpenSession>;
  #session: Promise<OpenSession> | undefined;

  constructor(
    env: Env,
    server: McpServer,
    who: Who,
    open: (lost?: Session) => Promise<OpenSession>,
  ) {
    this.server = server;
    this.#env = env;
    this.#who = who;
    this.#open = open;
  }

  get name(): string {
    return this.server.name;
  }

  /** A server that has forgotten the session has not run the request, so it is sent again in a new one. */
  async request(
    method: string,
    params: JsonObject,
    options: UpstreamOptions = {},
  ): Promise<JsonObject> {
    let lost: Session | undefined;
    for (;;) {
      const session = await this.#currentSession();
      try {
        return await this.#send(session, method, params, options);
      } catch (error) {
        const status = statusOf(error);
        const wasAgreed = session.sessionId !== undefined || isStateless(session);
        const isForgotten = (wasAgreed && FORGOTTEN.includes(status)) || isWrongRevision(error);
        // A tool's own failure can look the same, so the server must confirm it.
        const mayHaveRun = method === "tools/call" && wasAgreed && AMBIGUOUS.includes(status);
        if (mayHaveRun && !(await this.#isGone(session))) throw error;
        if (lost || !isForgotten) throw REFUSED.includes(status) ? new NotSentError(error) : error;
        lost = session;
        this.#session = this.#open(lost);
      }
    }
  }

  /** Every page of a list. A server that lacks the method has none of those things. */
  async list(method: string, field: string): Promise<JsonObject[]> {
    const signal = AbortSignal.timeout(TIMING.mcpListMs);
    const items: JsonObject[][] = [];
    let [params, length]: [JsonObject, number] = [{}, 0];
    while (items.length < LIMITS.mcpListPages && length <= LIMITS.replyLength) {
      const page = await this.request(method, params, { signal }).catch(
        (error: unknown): JsonObject => {
          if (error instanceof ProtocolError && error.code === ProtocolErrorCode.MethodNotFound)
            return {};
          throw error;
        },
      );
      items.push(objectsIn(page[field]));
      if (!page.nextCursor) return items.flat();
      params = { cursor: page.nextCursor };
      length += JSON.stringify(page).length;
    }
    const message = `lists its ${field} on more than the limit of ${LIMITS.mcpListPages} pages, or 16 MiB`;
    throw new CountersignError("backend_unavailable", message);
  }

  #currentSession(): Promise<OpenSession> {
    this.#session ??= this.#open();
    return this.#session.catch((error: unknown) => {
      throw new NotSentError(error);
    });
  }

  /** Whether the server also refuses a request that runs nothing, in this session or revision. */
  #isGone(session: OpenSession): Promise<boolean> {
    const method = isStateless(session) ? "server/discover" : "ping";
    return this.#send(session, method, {}, { signal: AbortSignal.timeout(TIMING.mcpListMs) }).then(
      () => false,
      (error: unknown) =>
        FORGOTTEN.includes(statusOf(error)) ||
        (isStateless(session) && error instanceof ProtocolError),
    );
  }

  async #send(
    session: OpenSession,
    method: string,
    params: JsonObject,
    { stateless = {}, onNotification, ...options }: UpstreamOptions,
  ): Promise<JsonObject> {
    const level = onNotification && session.logLevel && { [LOG_LEVEL_META_KEY]: session.logLevel };
    const _meta = { ...objectOf(params._meta), ...level, ...objectOf(stateless._meta) };
    const connection = connectionTo(this.#env, this.server, this.#who, session);
    const { result } = await request(
      connection,
      method,
      isStateless(session) ? { ...params, ...stateless, _meta } : params,
      { ...options, onNotification: onNotification && ((...it) => onNotification(...it, session)) },
    );
    return result;
  }
}

function statusOf(error: unknown): number {
  return error instanceof NoResponseError ? error.status : 0;
}

function isWrongRevision(error: unknown): boolean {
  return (
    error instanceof ProtocolError && error.code === ProtocolErrorCode.UnsupportedProtocolVersion
  );
}
