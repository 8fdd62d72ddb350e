const UTF8 = new TextEncoder();
const PROBE = ": waiting\n\n";
const WATCH_EVERY_MS = 250;
/** The first write to a closed connection succeeds, and only draws the reset that fails a later one. */
const FINAL_CHECK = { writes: 4, everyMs: 40 };

/** An event stream to a client. A Worker learns that its client has left only when it writes. */
export class ClientStream {
  readonly #stream = new IdentityTransformStream();
  readonly #writer = this.#stream.writable.getWriter();
  readonly #left = new AbortController();

  /** Aborts once the client is known to have closed the connection. */
  get left(): AbortSignal {
    return this.#left.signal;
  }

  get body(): ReadableStream {
    return this.#stream.readable;
  }

  /** Writes whole events. It never rejects: a failure aborts `left`. */
  write(events: string): Promise<void> {
    return this.#writer.write(UTF8.encode(events)).catch(() => this.#left.abort());
  }

  close(): Promise<void> {
    return this.#writer.close().catch(() => this.#left.abort());
  }

  /** Copies a stream of whole events to the client, and then closes. */
  carry(events: ReadableStream<Uint8Array>): Promise<void> {
    const copy = new WritableStream<Uint8Array>({
      write: (chunk) => this.#writer.write(chunk),
      close: () => this.#writer.close(),
    });
    return events.pipeTo(copy, { signal: this.left }).catch(() => this.#left.abort());
  }

  /** Writes all through a wait, so that a client's leaving is noticed. */
  watchDuring<T>(wait: Promise<T>): Promise<T> {
    const timer = setInterval(() => this.write(PROBE), WATCH_EVERY_MS);
    return wait.finally(() => clearInterval(timer));
  }

  /** Waits, but only until the client leaves or `signal` aborts. `left` is then up to date. */
  async whileConnected(wait: Promise<unknown>, signal = this.left): Promise<void> {
    const { promise: aborted, resolve } = Promise.withResolvers<unknown>();
    signal.addEventListener("abort", resolve);
    try {
      if (!signal.aborted) await this.watchDuring(Promise.race([wait, aborted]));
    } finally {
      signal.removeEventListener("abort", resolve);
    }
    for (let writes = 0; writes < FINAL_CHECK.writes && !this.left.aborted; writes++) {
      void this.write(PROBE);
      await scheduler.wait(FINAL_CHECK.everyMs);
    }
  }
}
