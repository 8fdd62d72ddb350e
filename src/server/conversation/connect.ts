import { CountersignError } from "../../core/protocol/errors.ts";
import { SUBPROTOCOL } from "../../core/protocol/frames.ts";
import { LIMITS, TIMING } from "../../core/protocol/limits.ts";
import { pendingRequests } from "../../core/runs/answer.ts";
import { frameOf } from "../../core/runs/entry.ts";
import { noteIdentity, notePresence } from "../../core/runs/presence.ts";
import type { Caller, RelayedTurn } from "../../core/runs/run.ts";
import { acceptMessage, relayedRun } from "../../core/runs/runs.ts";
import type { Reply } from "../durable/object.ts";
import type { Host } from "./host.ts";

interface SocketRequest {
  caller: Caller;
  after: number | undefined;
  /** Whether the client offered our subprotocol, which a browser then needs to see named. */
  offeredSubprotocol: boolean;
}

export type Connection = ({ over: "socket" } & SocketRequest) | { over: "http"; turn: RelayedTurn };

/** Cloudflare logs a request's headers, but redacts those with "token" in their name. */
export const CONNECTION_HEADER = "Countersign-Connection-Token";
/** What 0.1.0 sends and reads in its place. */
export const LOGGED_HEADER = "Countersign-Connection";
export const REFUSED = 400;

export async function readConnection(request: Request): Promise<Connection> {
  const header = request.headers.get(CONNECTION_HEADER) ?? request.headers.get(LOGGED_HEADER);
  return header ? JSON.parse(decodeURIComponent(header)) : request.json();
}

export function toResponse(reply: Reply<Response>): Response {
  return reply.ok ? reply.value : Response.json(reply, { status: REFUSED });
}

/** Callers that are about to open a socket. Kept in memory: a lost ticket costs only a retry. */
export class Tickets {
  readonly #unspent = new Map<string, { caller: Caller; expiresAt: number }>();

  issue(caller: Caller, now: number): string {
    const [oldest = ""] = this.#unspent.keys();
    if (this.#unspent.size >= LIMITS.connections) this.#unspent.delete(oldest);
    const id = crypto.randomUUID();
    this.#unspent.set(id, { caller, expiresAt: now + TIMING.ticketMs });
    return id;
  }

  redeem(id: string, now: number): Caller {
    const ticket = this.#unspent.get(id);
    this.#unspent.delete(id);
    if (ticket && now < ticket.expiresAt) return ticket.caller;
    throw new CountersignError("unauthorized", "this ticket is spent or expired; get another");
  }
}

/** Accepts a WebSocket, sends `ready`, and replays what it missed. */
export function openSocket(host: Host, request: SocketRequest): Response {
  const { sockets, store } = host;
  const pending = host.transact((tx) => {
    requireRoom(host);
    noteIdentity(tx, request.caller.identity);
    notePresence(tx, true);
    return pendingRequests(tx);
  });

  const { 0: client, 1: server } = new WebSocketPair();
  sockets.accept(server, request.caller, Date.now());
  sockets.send(server, { type: "ready", seq: store.lastSeq(), pending });
  for (const entry of store.entriesAfter(request.after ?? store.lastSeq())) {
    const frame = frameOf(entry);
    if (frame) sockets.send(server, frame);
  }

  const headers = request.offeredSubprotocol
    ? { "Sec-WebSocket-Protocol": SUBPROTOCOL }
    : undefined;
  return new Response(null, { status: 101, webSocket: client, headers });
}

/** Takes a message over HTTP: the run's frames as SSE, or 202 if it steers a run under way. */
export function postMessage(host: Host, turn: RelayedTurn): Response {
  host.transact((tx) => noteIdentity(tx, turn.caller.identity));
  return host.transact((tx) => {
    if (!relayedRun(tx)) requireRoom(host);
    if (acceptMessage(tx, turn) === "queued") return new Response(null, { status: 202 });
    notePresence(tx, true);
    return host.eventStreams.open(turn.caller.identity.expiresAt);
  });
}

function requireRoom({ connections }: Host): void {
  if (connections < LIMITS.connections) return;
  throw new CountersignError(
    "rate_limited",
    `this conversation is at its limit of ${LIMITS.connections} connections`,
  );
}
