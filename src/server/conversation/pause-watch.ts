import { PolicyCache } from "../db/policy-cache.ts";

const EVERY_MS = 2000;
/** The head is read again this long before it expires, so a pause takes hold within its 5 s. */
const MARGIN_MS = 3000;

interface Watched {
  /** Its tenant, while it has a relayed run or a caller that waits for an answer. */
  busyTenant(): string | undefined;
  /** Whether a backend's stream keeps it in memory. */
  isRelaying(): boolean;
  wakeBy(at: number): void;
  onRead(): void;
}

/**
 * Reads the pauses while a conversation is busy. An idle one learns of a pause with its next request.
 * A timer costs nothing but keeps the object in memory, so it is used only while something else does.
 */
export class PauseWatch {
  readonly #cache: PolicyCache;
  readonly #conversation: Watched;
  #heldRequests = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #readAt: number | undefined;

  constructor(db: D1Database, conversation: Watched) {
    this.#cache = PolicyCache.of(db);
    this.#conversation = conversation;
  }

  async whileHolding(wait: Promise<void>): Promise<void> {
    this.#heldRequests += 1;
    this.update();
    await wait;
    this.#heldRequests -= 1;
    this.update();
  }

  /** Call it whenever the conversation may have become busy or idle. */
  update(): void {
    clearTimeout(this.#timer ?? null);
    if (this.#conversation.busyTenant() === undefined) {
      this.#readAt = undefined;
      return;
    }
    this.#readAt ??= Date.now() + EVERY_MS;
    if (this.#heldRequests > 0 || this.#conversation.isRelaying()) {
      this.#timer = setTimeout(() => this.read(), this.#readAt - Date.now());
    } else {
      this.#conversation.wakeBy(this.#readAt);
    }
  }

  async read(): Promise<void> {
    const tenantId = this.#conversation.busyTenant();
    if (tenantId === undefined) return;
    this.#readAt = Date.now() + EVERY_MS;
    this.update();
    try {
      await this.#cache.tenant(tenantId, await this.#cache.head(MARGIN_MS));
      this.#conversation.onRead();
    } catch {
      // The failure is logged where it happened, and no call is released without the policy.
    }
  }
}
