const UTF8 = new TextEncoder();
const PROBE = ": waiting\n\n";
/** The first writes are not held back, since the first token is among them. */
const BATCH = { afterWrites: 16, ms: 2, length: 64 * 1024 };
const WATCH_EVERY_MS = 250;
/** The first write to a closed connection succeeds, and only draws the reset that fails a later one. */
const FINAL_CHECK = { writes: 4, everyMs: 40 };

/** An event stream to a client. A Worker learns that its client has left only when it writes. */
export class ClientStream {
  readonly #stream = new IdentityTransformStream();
  readonly #writer = this.#stream.writable.getWriter();
  readonly #left = new AbortController();
  #writes = 0;
  #unsent = "";
  #sending: Promise<void> | undefined;
  #written: Promise<void> | undefined;

  /** Aborts once the client is known to have closed the connection. */
  get left(): AbortSignal {
    return this.#left.signal;
  }

  get body(): ReadableStream {
    return this.#stream.readable;
  }

  /**
   * Writes whole events. A write costs far more than a token does, so those that follow one closely
   * go out together. It resolves once more may be written, and never rejects: a failure aborts `left`.
   */
  write(events: string): Promise<void> | undefined {
    this.#unsent += events;
    this.#sending ??= this.#send();
    return this.#unsent.length > BATCH.length ? this.#written : undefined;
  }

  async close(): Promise<void> {
    await this.#sending;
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

  async #send(): Promise<void> {
    do {
      const bytes = UTF8.encode(this.#unsent);
      this.#unsent = "";
      const write = this.#writer.write(bytes).catch(() => this.#left.abort());
      const isBatching = this.#writes++ >= BATCH.afterWrites;
      this.#written = isBatching ? write.then(() => scheduler.wait(BATCH.ms)) : write;
      await this.#written;
    } while (this.#unsent !== "");
    this.#sending = undefined;
  }
}
