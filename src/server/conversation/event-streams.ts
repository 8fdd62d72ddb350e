import type { RefusalFrame } from "../../core/protocol/frames.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { mayHear, type Run } from "../../core/runs/run.ts";

interface Subscriber {
  writer: WritableStreamDefaultWriter<Uint8Array>;
  tokenExpiresAt: number;
  unreadBytes: number;
  writtenAt: number;
}

/** A stream learns that its reader has left only when it writes, so it writes often while that matters. */
const KEEP_ALIVE_MS = { urgent: 250, idle: 5000 };
const MAX_UNREAD_BYTES = LIMITS.replyLength;

const encoder = new TextEncoder();
const KEEP_ALIVE = ": keep-alive\n\n";
const EXPIRED: RefusalFrame = {
  type: "error",
  code: "unauthorized",
  message: "this stream's token expired before the next run began",
};

interface Watcher {
  /** Whether a disconnect must be noticed at once. */
  isUrgent(): boolean;
  onLeft(): void;
}

/** The conversation's open SSE responses. */
export class EventStreams {
  readonly #readers = new Set<Subscriber>();
  readonly #watcher: Watcher;
  #timer: number | undefined;

  constructor(watcher: Watcher) {
    this.#watcher = watcher;
  }

  get count(): number {
    return this.#readers.size;
  }

  open(tokenExpiresAt: number): Response {
    const { readable, writable } = new IdentityTransformStream();
    const reader = { writer: writable.getWriter(), tokenExpiresAt, unreadBytes: 0, writtenAt: 0 };
    this.#readers.add(reader);
    this.#write(reader, KEEP_ALIVE);
    this.#timer ??= setInterval(() => this.#keepAlive(), KEEP_ALIVE_MS.urgent);
    return new Response(readable, {
      headers: { "Content-Type": "text/event-stream", "Cache-Control": "no-store, no-transform" },
    });
  }

  broadcast(frameText: string, run: Run): void {
    for (const reader of this.#readers) {
      const mayRead = mayHear(run, reader.tokenExpiresAt, Date.now());
      this.#write(
        reader,
        `event: agent\ndata: ${mayRead ? frameText : JSON.stringify(EXPIRED)}\n\n`,
      );
      if (!mayRead) this.#end(reader);
    }
  }

  endAll(): void {
    for (const reader of this.#readers) this.#end(reader);
  }

  #keepAlive(): void {
    const quietMs = this.#watcher.isUrgent() ? 0 : KEEP_ALIVE_MS.idle;
    for (const reader of this.#readers) {
      if (Date.now() - reader.writtenAt >= quietMs) this.#write(reader, KEEP_ALIVE);
    }
  }

  #write(reader: Subscriber, text: string): void {
    if (reader.unreadBytes > MAX_UNREAD_BYTES) {
      this.#remove(reader);
      reader.writer.abort().catch(ignore);
      queueMicrotask(() => this.#watcher.onLeft());
      return;
    }
    const bytes = encoder.encode(text);
    const size = bytes.length;
    reader.unreadBytes += size;
    reader.writtenAt = Date.now();
    reader.writer.write(bytes).then(
      () => {
        reader.unreadBytes -= size;
      },
      () => this.#remove(reader) && this.#watcher.onLeft(),
    );
  }

  #end(reader: Subscriber): void {
    this.#remove(reader);
    reader.writer.close().catch(ignore);
  }

  #remove(reader: Subscriber): boolean {
    const wasThere = this.#readers.delete(reader);
    if (this.#readers.size === 0 && this.#timer !== undefined) {
      // A timer would keep the object from hibernating.
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
    return wasThere;
  }
}

/** Closing fails only if the reader has gone already. */
function ignore(): void {}
