import type { Progress, ServerContext } from "@modelcontextprotocol/server";

const PROBE = new TextEncoder().encode(": waiting\n\n");
const WATCH_EVERY_MS = 250;
/** The first write to a closed connection succeeds, and only draws the reset that fails a later one. */
const FINAL_CHECK = { writes: 4, everyMs: 40 };

/** The response stream to the client. A Worker learns that its client has left only when it writes. */
export class ClientStream {
  readonly #stream = new IdentityTransformStream();
  readonly #writer = this.#stream.writable.getWriter();
  readonly #left = new AbortController();

  /** Aborts once the client is known to have closed the connection. */
  get left(): AbortSignal {
    return this.#left.signal;
  }

  /** The reply to send in place of the SDK's event stream, and the work of copying that into it. */
  carry(events: ReadableStream<Uint8Array>): { body: ReadableStream; done: Promise<void> } {
    const copy = new WritableStream<Uint8Array>({
      write: (chunk) => this.#writer.write(chunk),
      close: () => this.#writer.close(),
    });
    const done = events.pipeTo(copy, { signal: this.left }).catch(() => this.#left.abort());
    return { body: this.#stream.readable, done };
  }

  /** Writes all through a wait, so that a client's leaving is noticed. */
  watchDuring<T>(wait: Promise<T>): Promise<T> {
    const timer = setInterval(() => this.#probe(), WATCH_EVERY_MS);
    return wait.finally(() => clearInterval(timer));
  }

  /** Brings `left` up to date. */
  async checkConnection(): Promise<void> {
    for (let writes = 0; writes < FINAL_CHECK.writes && !this.left.aborted; writes++) {
      this.#probe();
      await scheduler.wait(FINAL_CHECK.everyMs);
    }
  }

  /** The SDK writes whole events, so a comment can go between any two of its writes. */
  #probe(): void {
    this.#writer.write(PROBE).catch(() => this.#left.abort());
  }
}

/** One call's progress: first our waiting, then the tool's work. MCP requires that it only rises. */
export class ProgressReport {
  readonly #request: ServerContext["mcpReq"];
  #waits = 0;

  constructor(request: ServerContext["mcpReq"]) {
    this.#request = request;
  }

  waiting(expiresAt: string): void {
    const message = `waiting for a person to authorize this call, until ${expiresAt}`;
    this.#send({ progress: this.#waits++, message });
  }

  /** A message is prose, so under a redaction only the numbers pass. */
  working({ progress, total, message }: Progress, isRedacted: boolean): void {
    this.#send({
      progress: progress + this.#waits,
      total: total === undefined ? undefined : total + this.#waits,
      message: isRedacted ? undefined : message,
    });
  }

  #send(progress: Progress): void {
    const progressToken = this.#request._meta?.progressToken;
    if (progressToken === undefined) return;
    const params = { ...progress, progressToken };
    // It fails only if the client has left, which the call learns by its signal.
    this.#request.notify({ method: "notifications/progress", params }).catch(() => {});
  }
}
