import ReconnectingWebSocket from "partysocket/ws";
import { CountersignError, ERROR_STATUS, unavailable } from "../../core/protocol/errors.ts";
import {
  CLOSE_RECONNECTING,
  CLOSE_TOKEN_EXPIRED,
  type ClientFrame,
  type ServerFrame,
  SUBPROTOCOL,
  TICKET_SUBPROTOCOL_PREFIX,
} from "../../core/protocol/frames.ts";
import type { TokenCache } from "./gateway.ts";

const PING_INTERVAL_MS = 20_000;
const PONG_TIMEOUT_MS = 10_000;
const RENEWAL_RETRY_MS = 2000;

export interface SocketOptions {
  tokens: TokenCache;
  pingIntervalMs: number | undefined;
  /** Runs before every attempt and says how to connect. What it throws explains the failure. */
  prepare(): Promise<{ url: string; ticket: string }>;
  onFrame(frame: ServerFrame): void;
  /** The connection is down, and will be tried again. */
  onDown(error: CountersignError | undefined): void;
  /** The gateway refuses this user or this request, so trying again would not help. */
  onRefused(error: CountersignError): void;
}

/** A WebSocket that stays up and stays signed in. It queues nothing. */
export class ConversationSocket {
  /** The kind of the latest frame, which is the likely subject of a refusal that has no `id`. */
  lastSent: ClientFrame["type"] | undefined;
  readonly #options: SocketOptions;
  readonly #socket: ReconnectingWebSocket;
  #phase: "preparing" | "upgrading" | "ready" | "closed" = "preparing";
  #ticket = "";
  #heartbeat: ReturnType<typeof setTimeout> | undefined;
  #awaitsPong = false;
  #renewal: ReturnType<typeof setTimeout> | undefined;

  constructor(options: SocketOptions) {
    this.#options = options;
    // partysocket asks for the URL and then, without waiting for it, for the subprotocols.
    let attempt: Promise<string>;
    this.#socket = new ReconnectingWebSocket(
      () => {
        attempt = this.#prepare();
        return attempt;
      },
      () => attempt.then(() => [SUBPROTOCOL, TICKET_SUBPROTOCOL_PREFIX + this.#ticket]),
      {
        // Soon, since a parked call outlives its connection only by `disconnectGrace`; and at
        // random, since a deploy drops every client at once.
        minReconnectionDelay: 200 + Math.random() * 200,
        maxReconnectionDelay: 4000 + Math.random() * 2000,
        reconnectionDelayGrowFactor: 1.5,
        connectionTimeout: PONG_TIMEOUT_MS,
      },
    );
    this.#socket.onmessage = ({ data }) => this.#receive(data);
    this.#socket.onclose = ({ code }) => this.#lost(code);
  }

  get isReady(): boolean {
    return this.#phase === "ready" && this.#socket.readyState === WebSocket.OPEN;
  }

  /** Says whether the frame went out. */
  send(frame: ClientFrame): boolean {
    if (!this.isReady) return false;
    this.lastSent = frame.type;
    this.#socket.send(JSON.stringify(frame));
    // Somebody is waiting for this, so find out now if the connection is dead.
    this.#ping();
    return true;
  }

  /** Signs in again on the open socket. Reconnecting instead could deny its parked calls. */
  async renew(): Promise<void> {
    const { tokens } = this.#options;
    tokens.forget();
    const token = await tokens.get().catch(() => undefined);
    if (token) this.send({ type: "auth", token });
    this.#renewIn(token ? tokens.msUntilRenewal : RENEWAL_RETRY_MS);
  }

  reconnect(): void {
    if (this.#phase === "closed") this.#phase = "preparing";
    this.#socket.reconnect(CLOSE_RECONNECTING);
  }

  close(): void {
    this.#phase = "closed";
    this.#clearTimers();
    this.#socket.close();
  }

  async #prepare(): Promise<string> {
    if (this.#phase === "closed") return "";
    try {
      const { url, ticket } = await this.#options.prepare();
      this.#ticket = ticket;
      if (this.#phase === "preparing") this.#phase = "upgrading";
      return url;
    } catch (error) {
      if (error instanceof CountersignError) this.#explain(error);
      throw error;
    }
  }

  #explain(error: CountersignError): void {
    if (this.#phase === "closed") return;
    if (ERROR_STATUS[error.code] < ERROR_STATUS.rate_limited) {
      this.close();
      this.#options.onRefused(error);
    } else {
      this.#options.onDown(error);
    }
  }

  #receive(data: string): void {
    this.#awaitsPong = false;
    this.#beatIn(this.#pingIntervalMs, () => this.#ping());
    if (data === "pong") return;
    const frame: ServerFrame = JSON.parse(data);
    if (frame.type === "ready") {
      this.#phase = "ready";
      this.#renewIn(this.#options.tokens.msUntilRenewal);
      // The gateway only watches a socket for silence once it has pinged.
      this.#ping();
    }
    this.#options.onFrame(frame);
  }

  #lost(code: number): void {
    const phase = this.#phase;
    if (phase === "closed" || phase === "preparing") return;
    this.#phase = "preparing";
    this.#clearTimers();
    if (code === CLOSE_TOKEN_EXPIRED) this.#options.tokens.forget();
    const refusedUpgrade = unavailable(
      "the gateway answers, but not the WebSocket; a proxy may block it, or too many are open",
    );
    this.#options.onDown(phase === "upgrading" ? refusedUpgrade : undefined);
  }

  get #pingIntervalMs(): number {
    return this.#options.pingIntervalMs ?? PING_INTERVAL_MS;
  }

  #ping(): void {
    if (this.#awaitsPong || !this.isReady) return;
    this.#awaitsPong = true;
    this.#socket.send("ping");
    this.#beatIn(Math.min(this.#pingIntervalMs, PONG_TIMEOUT_MS), () => {
      this.#lost(0);
      this.#socket.reconnect(CLOSE_RECONNECTING);
    });
  }

  #beatIn(ms: number, beat: () => void): void {
    clearTimeout(this.#heartbeat);
    if (this.#phase !== "closed") this.#heartbeat = setTimeout(beat, ms);
  }

  #renewIn(ms: number): void {
    clearTimeout(this.#renewal);
    if (this.isReady) this.#renewal = setTimeout(() => this.renew(), ms);
  }

  #clearTimers(): void {
    clearTimeout(this.#heartbeat);
    clearTimeout(this.#renewal);
  }
}
