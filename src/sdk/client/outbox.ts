import { CountersignError } from "../../core/protocol/errors.ts";
import type { AcceptedFrame, Message, StopFrame } from "../../core/protocol/frames.ts";
import { byteLength } from "../../core/protocol/json.ts";
import { formatBytes, LIMITS } from "../../core/protocol/limits.ts";
import { lastUserText, type QueuedMessage } from "../../core/protocol/transcript.ts";
import type { ConversationSocket } from "./socket.ts";
import type { ConversationSnapshot, OutgoingMessage } from "./types.ts";

interface OutboxState {
  get(): readonly OutgoingMessage[];
  set(change: Partial<Pick<ConversationSnapshot, "outbox" | "isStopping" | "error">>): void;
}

/**
 * Messages that have not started a turn, and a stop that is not yet confirmed. Each has an id, so
 * sending it again is always safe.
 */
export class MessageOutbox {
  readonly #socket: ConversationSocket;
  readonly #store: OutboxState;
  /** This client's own messages. The others were read from the transcript. */
  readonly #contents = new Map<string, Message>();
  readonly #discarded = new Set<string>();
  readonly #retried = new Set<string>();
  #stop: StopFrame | undefined;

  constructor(socket: ConversationSocket, store: OutboxState) {
    this.#socket = socket;
    this.#store = store;
  }

  add({ id = randomId(), ...content }: Message): string {
    const message = { ...content, id };
    if (byteLength(JSON.stringify({ type: "message", ...message })) > LIMITS.requestBytes) {
      const limit = formatBytes(LIMITS.requestBytes);
      throw new CountersignError("too_large", `the message is over the limit of ${limit}`);
    }
    for (const known of this.#contents.keys()) if (!this.has(known)) this.#contents.delete(known);
    this.#contents.set(id, message);
    const state = this.#send(id) ? "sent" : "queued";
    const text = content.text ?? lastUserText(content.body?.messages);
    this.#store.set({ outbox: [...this.#store.get(), { id, text, state }] });
    return id;
  }

  has(id: string): boolean {
    return id === this.#stop?.id || this.#store.get().some((message) => message.id === id);
  }

  /** Whether a message waits that this client cannot ask about by sending it again. */
  get hasOthersWaiting(): boolean {
    return this.#store
      .get()
      .some(({ id, state }) => state === "accepted" && !this.#contents.has(id));
  }

  discard(id: string): void {
    this.#discarded.add(id);
    this.#store.set({ outbox: this.#store.get().filter((message) => message.id !== id) });
  }

  /** Takes in the messages that other clients have queued, or this page before a reload. */
  merge(queued: readonly QueuedMessage[] = []): void {
    const before = this.#store.get();
    const own = before.filter(({ id }) => this.#contents.has(id));
    const others = queued.filter(({ id }) => !this.#contents.has(id) && !this.#discarded.has(id));
    if (others.length === 0 && own.length === before.length) return;
    this.#store.set({ outbox: [...others.map(toOutgoing), ...own] });
  }

  /** `alsoDrop` names messages that went out on another connection. */
  stop(alsoDrop: string[]): void {
    const messages = this.#store.get();
    const inFlight = messages.filter(({ state }) => state === "sent").map(({ id }) => id);
    this.#stop = { type: "stop", id: randomId(), drop: [...alsoDrop, ...inFlight] };
    this.#socket.send(this.#stop);
    const outbox = messages.map((message) =>
      message.state === "queued" ? dropped(message) : message,
    );
    this.#store.set({ outbox, isStopping: true });
  }

  resendStop(): void {
    if (this.#stop) this.#socket.send(this.#stop);
  }

  resend(...states: OutgoingMessage["state"][]): void {
    for (const { id, text, state } of this.#store.get()) {
      const wentOut = states.includes(state) && this.#send(id);
      if (wentOut && state === "queued") this.#change(id, () => ({ id, text, state: "sent" }));
    }
  }

  accept({ id, runId, waiting }: AcceptedFrame): void {
    if (runId !== undefined) {
      this.#change(id, ({ text }) => ({
        id,
        text,
        state: "accepted",
        runId,
        ...(waiting && { waiting }),
      }));
    } else if (id === this.#stop?.id) {
      this.#stop = undefined;
      // Asking again finds out which messages the stop has dropped.
      this.resend("accepted");
      this.#store.set({ isStopping: false });
    }
  }

  async refuse(id: string, error: CountersignError): Promise<void> {
    if (error.code === "unauthorized" && !this.#retried.has(id)) {
      this.#retried.add(id);
      await this.#socket.renew();
      // The stop goes first, since it may name this message.
      this.resendStop();
      if (this.has(id)) this.#send(id);
    } else if (id === this.#stop?.id) {
      this.#stop = undefined;
      this.#store.set({ isStopping: false, error });
    } else {
      this.#change(id, ({ text }) => ({ id, text, state: "refused", error }));
    }
  }

  #send(id: string): boolean {
    const message = this.#contents.get(id);
    return message !== undefined && this.#socket.send({ ...message, type: "message" });
  }

  #change(id: string, change: (message: OutgoingMessage) => OutgoingMessage): void {
    const outbox = this.#store.get().map((other) => (other.id === id ? change(other) : other));
    this.#store.set({ outbox });
  }
}

export function toOutgoing({ dropped: isDropped, ...message }: QueuedMessage): OutgoingMessage {
  return isDropped ? dropped(message) : { ...message, state: "accepted", waiting: true };
}

export function isDropped(message: OutgoingMessage): boolean {
  return message.state === "refused" && message.error.code === "conflict";
}

export function dropped({ id, text, truncated }: Omit<OutgoingMessage, "state">): OutgoingMessage {
  const reason = "the conversation was stopped before this message's turn";
  const error = new CountersignError("conflict", reason);
  return { id, text, ...(truncated && { truncated }), state: "refused", error };
}

/** `randomUUID` is missing from pages that are served over plain HTTP. */
export function randomId(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
