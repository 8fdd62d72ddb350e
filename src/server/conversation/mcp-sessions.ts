/** A conversation's sessions with MCP servers, and which server has which tool. */
import type { McpServer } from "../../core/policy/agent.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { TIMING } from "../../core/protocol/limits.ts";
import { type Connection, request } from "../mcp-client/request.ts";
import {
  causeOf,
  closeSession,
  connectionTo,
  listen,
  openSession,
  type Session,
  type Who,
} from "../mcp-client/session.ts";
import type { Env } from "../settings/settings.ts";

const SESSION_PREFIX = "mcpSession ";
const ROUTES_PREFIX = "mcpRoutes ";
const LOG_LEVEL_KEY = "mcpLogLevel";
const USED_AT_KEY = "mcpUsedAt";

/** Noting each use would cost each call a write. */
const USE_RESOLUTION_MS = 3_600_000;
/** The object cannot hibernate while it listens, so it does so only for this long after a use. */
const LISTEN_MS = 600_000;
/** A server may send no headers until its stream has an event. */
const LISTEN_OPEN_MS = 250;

export interface SessionRequest {
  agent: string;
  server: McpServer;
  who: Who;
  /** A session that the server no longer knows. */
  lost?: Session;
}

export interface OpenSession extends Session {
  /** What a 2025 client last asked for. */
  logLevel?: string;
}

interface StoredSession extends Omit<SessionRequest, "agent" | "lost"> {
  session: OpenSession;
}

export interface ToolRoute {
  server: string;
  /** The paths of the arguments that the server wants in headers too, by those headers' names. */
  parameters?: Record<string, string[]>;
}

/** `version` is a digest of the agent's servers. */
export interface Routes {
  version: string;
  byTool: Map<string, ToolRoute>;
}

export class McpSessions {
  readonly #env: Env;
  readonly #state: DurableObjectState;
  readonly #turns = new Map<string, Promise<unknown>>();
  readonly #routes = new Map<string, Routes | undefined>();
  /** By session id. A session that has no stream keeps its entry, so that it is not asked again. */
  readonly #listeners = new Map<string, { abort: AbortController; timer?: number }>();

  constructor(state: DurableObjectState, env: Env) {
    this.#env = env;
    this.#state = state;
  }

  /** Whether a session has been used so lately that it must be kept. */
  isInUse(now: number): boolean {
    return now < (this.#kv.get<number>(USED_AT_KEY) ?? -Infinity) + TIMING.mcpSessionMs;
  }

  /** One at a time for each server, so that requests that come together share a session. */
  open(wanted: SessionRequest): Promise<OpenSession> {
    const key = SESSION_PREFIX + JSON.stringify([wanted.agent, wanted.server.name]);
    const earlier = this.#turns.get(key) ?? Promise.resolve();
    const turn = earlier
      .then(() => this.#open(key, wanted))
      .finally(() => this.#turns.get(key) === turn && this.#turns.delete(key));
    this.#turns.set(key, turn);
    return turn;
  }

  setLogLevel(level: string): void {
    this.#kv.put(LOG_LEVEL_KEY, level);
    this.#noteUse();
  }

  findRoute(agent: string, version: string, tool: string): ToolRoute | undefined {
    const routes = this.#routesOf(agent);
    return routes?.version === version ? routes.byTool.get(tool) : undefined;
  }

  saveRoutes(agent: string, routes: Routes): void {
    const textOf = (it?: Routes): string => JSON.stringify([it?.version, ...(it?.byTool ?? [])]);
    if (textOf(routes) === textOf(this.#routesOf(agent))) return;
    this.#kv.put(ROUTES_PREFIX + agent, routes);
    this.#routes.set(agent, routes);
  }

  /** Tells the servers, without waiting for them. Call it as the storage is deleted. */
  closeAll(): void {
    for (const [, stored] of this.#kv.list<StoredSession>({ prefix: SESSION_PREFIX })) {
      this.#close(stored);
    }
  }

  get #kv(): SyncKvStorage {
    return this.#state.storage.kv;
  }

  #routesOf(agent: string): Routes | undefined {
    if (!this.#routes.has(agent)) this.#routes.set(agent, this.#kv.get(ROUTES_PREFIX + agent));
    return this.#routes.get(agent);
  }

  async #open(key: string, { server, who, lost }: SessionRequest): Promise<OpenSession> {
    const stored = this.#kv.get<StoredSession>(key);
    const isLost =
      lost &&
      lost.version === stored?.session.version &&
      lost.sessionId === stored.session.sessionId;
    const isCurrent = stored && !isLost && addressOf(stored.server) === addressOf(server);
    if (stored && !isCurrent) {
      this.#kv.delete(key);
      this.#close(stored);
    }
    let session = isCurrent ? stored.session : await this.#connect(server, who);
    const connection = connectionTo(this.#env, server, who, session);

    const logLevel = this.#kv.get<string>(LOG_LEVEL_KEY);
    if (logLevel !== undefined && logLevel !== session.logLevel) {
      session = { ...session, logLevel };
      const signal = AbortSignal.timeout(TIMING.mcpListMs);
      // A server that refuses it logs what it likes, and the gateway filters that.
      if (session.hasLogging) {
        await request(connection, "logging/setLevel", { level: logLevel }, { signal }).catch(
          () => {},
        );
      }
    }
    if (session !== stored?.session) this.#kv.put(key, { server, who, session });
    this.#noteUse();
    await this.#keepListening(connection);
    return session;
  }

  async #connect(server: McpServer, who: Who): Promise<OpenSession> {
    try {
      return await openSession(connectionTo(this.#env, server, who));
    } catch (error) {
      throw new CountersignError("backend_unavailable", causeOf(error));
    }
  }

  #noteUse(): void {
    const usedAt = this.#kv.get<number>(USED_AT_KEY) ?? 0;
    if (Date.now() - usedAt >= USE_RESOLUTION_MS) this.#kv.put(USED_AT_KEY, Date.now());
  }

  async #keepListening(connection: Connection): Promise<void> {
    const { sessionId } = connection;
    if (sessionId === undefined) return;
    const known = this.#listeners.get(sessionId);
    if (known?.abort.signal.aborted) return;
    const listener = known ?? { abort: new AbortController() };
    clearTimeout(listener.timer ?? null);
    listener.timer = setTimeout(() => listener.abort.abort(), LISTEN_MS);
    if (known) return;

    this.#listeners.set(sessionId, listener);
    const opened = Promise.withResolvers<void>();
    let isServed = true;
    const ended = listen(connection, listener.abort.signal, (served) => {
      isServed = served;
      opened.resolve();
    })
      .catch(() => {})
      .finally(() => {
        clearTimeout(listener.timer ?? null);
        listener.abort.abort();
        if (isServed) this.#listeners.delete(sessionId);
      });
    this.#state.waitUntil(ended);
    await Promise.race([opened.promise, ended, scheduler.wait(LISTEN_OPEN_MS)]);
  }

  #close({ server, who, session }: StoredSession): void {
    const id = session.sessionId ?? "";
    this.#listeners.get(id)?.abort.abort();
    this.#listeners.delete(id);
    const close = async (): Promise<void> =>
      closeSession(connectionTo(this.#env, server, who, session));
    // The server's secret may have been removed since.
    this.#state.waitUntil(close().catch(() => {}));
  }
}

function addressOf({ url, headers, service }: McpServer): string {
  return JSON.stringify([url, headers, service]);
}
