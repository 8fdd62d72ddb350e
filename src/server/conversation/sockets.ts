import { CLOSE_TOKEN_EXPIRED, type ServerFrame } from "../../core/protocol/frames.ts";
import { TIMING } from "../../core/protocol/limits.ts";
import { type Caller, mayHear, type Run } from "../../core/runs/run.ts";

interface Peer {
  id: string;
  caller: Caller;
  /** When it last sent a frame. Pings are answered by the runtime, which keeps their time. */
  heardAt: number;
}

type Attachment = Pick<Peer, "id" | "heardAt">;

/** The conversation's WebSockets. They outlive the object's hibernation, but not a restart. */
export class Sockets {
  readonly #state: DurableObjectState;
  /** A socket that is closing stays in `getWebSockets()`, so this map says who is there. */
  readonly #peers = new Map<WebSocket, Peer>();

  constructor(state: DurableObjectState) {
    this.#state = state;
    state.setWebSocketAutoResponse(new WebSocketRequestResponsePair("ping", "pong"));

    // A token's claims can outgrow an attachment, so callers are kept in a table.
    const rows = state.storage.sql.exec("SELECT id, caller FROM sockets").raw<[string, string]>();
    const callers = new Map(rows);
    for (const socket of state.getWebSockets()) {
      const attachment: Attachment = socket.deserializeAttachment();
      const caller = callers.get(attachment.id);
      if (caller) this.#peers.set(socket, { ...attachment, caller: JSON.parse(caller) });
      callers.delete(attachment.id);
    }
    for (const lost of callers.keys()) this.#forget(lost);
  }

  get count(): number {
    return this.#peers.size;
  }

  accept(socket: WebSocket, caller: Caller, now: number): void {
    this.#state.acceptWebSocket(socket);
    this.#peers.set(socket, { id: crypto.randomUUID(), caller, heardAt: now });
    this.hear(socket, now);
    this.setCaller(socket, caller);
  }

  callerOf(socket: WebSocket): Caller | undefined {
    return this.#peers.get(socket)?.caller;
  }

  setCaller(socket: WebSocket, caller: Caller): void {
    const peer = this.#peers.get(socket);
    if (!peer) return;
    peer.caller = caller;
    const query = "REPLACE INTO sockets VALUES (?, ?)";
    this.#state.storage.sql.exec(query, peer.id, JSON.stringify(caller));
  }

  hear(socket: WebSocket, now: number): void {
    const peer = this.#peers.get(socket);
    if (!peer) return;
    peer.heardAt = now;
    socket.serializeAttachment({ id: peer.id, heardAt: now } satisfies Attachment);
  }

  send(socket: WebSocket, frame: ServerFrame): void {
    this.#sendText(socket, JSON.stringify(frame));
  }

  broadcast(frameText: string, run: Run): void {
    for (const [socket, { caller }] of this.#peers) {
      if (mayHear(run, caller.identity.expiresAt, Date.now())) this.#sendText(socket, frameText);
      else this.close(socket, CLOSE_TOKEN_EXPIRED, "the token expired before this run began");
    }
  }

  close(socket: WebSocket, code = 1000, reason?: string): void {
    const peer = this.#peers.get(socket);
    if (peer) this.#forget(peer.id);
    this.#peers.delete(socket);
    if (socket.readyState !== WebSocket.CLOSED) socket.close(code, reason);
  }

  closeAll(reason: string): void {
    for (const socket of this.#peers.keys()) this.close(socket, 1001, reason);
  }

  /** A peer that vanishes raises no event, so one that has stopped pinging is closed. */
  closeSilent(now: number): void {
    for (const [socket, peer] of this.#peers) {
      if (now >= (this.#silentAt(socket, peer) ?? Infinity)) {
        this.close(socket, 1001, "no ping for 90 s");
      }
    }
  }

  /** When to run `closeSilent` next. A first ping does not wake the object, so every socket counts. */
  nextSilenceCheck(now: number): number {
    const times = [...this.#peers].map(
      ([socket, peer]) => this.#silentAt(socket, peer) ?? now + TIMING.silentSocketMs,
    );
    return Math.min(...times);
  }

  #silentAt(socket: WebSocket, { heardAt }: Peer): number | undefined {
    const pingedAt = this.#state.getWebSocketAutoResponseTimestamp(socket)?.getTime();
    return pingedAt === undefined ? undefined : Math.max(pingedAt, heardAt) + TIMING.silentSocketMs;
  }

  #sendText(socket: WebSocket, text: string): void {
    // Sending to a socket whose close event is still on its way would throw.
    if (socket.readyState === WebSocket.OPEN) socket.send(text);
  }

  #forget(id: string): void {
    this.#state.storage.sql.exec("DELETE FROM sockets WHERE id = ?", id);
  }
}
