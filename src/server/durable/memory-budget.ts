import { CountersignError } from "../../core/protocol/errors.ts";
import { formatBytes } from "../../core/protocol/limits.ts";

const MiB = 1024 * 1024;
/** Anything this small goes ahead uncounted, so an ordinary call never waits behind a large one. */
export const SMALL_BYTES = 256 * 1024;
const POLL_MS = 10;

interface BudgetOptions {
  what: string;
  bytes: number;
  waitMs: number;
  /** A cancelled request runs no `finally`, so a reservation also ends by itself. */
  expiresMs: number;
}

const NOTHING: Disposable = { [Symbol.dispose](): void {} };

/** Bounds what all of an isolate's requests and objects hold at once, since they share 128 MB. */
class MemoryBudget {
  readonly #options: BudgetOptions;
  readonly #held = new Set<{ bytes: number; expiresAt: number }>();

  constructor(options: BudgetOptions) {
    this.#options = options;
  }

  /** Waits briefly for room. Something larger than the whole budget gets it once nothing else is held. */
  async reserve(bytes: number): Promise<Disposable> {
    const giveUpAt = Date.now() + this.#options.waitMs;
    // It polls because the runtime cancels a request that only waits for another's promise.
    while (!this.#fits(bytes, this.#options.bytes)) {
      if (Date.now() >= giveUpAt) throw this.#refusal(this.#options.bytes);
      await scheduler.wait(POLL_MS);
    }
    return this.#hold(bytes);
  }

  /** For what is in memory already, so waiting would not help. It may take the budget to double. */
  reserveNow(bytes: number): Disposable {
    const ceiling = 2 * this.#options.bytes;
    if (!this.#fits(bytes, ceiling)) throw this.#refusal(ceiling);
    return this.#hold(bytes);
  }

  #fits(bytes: number, ceiling: number): boolean {
    if (bytes <= SMALL_BYTES) return true;
    let used = 0;
    for (const reservation of this.#held) {
      if (reservation.expiresAt <= Date.now()) this.#held.delete(reservation);
      else used += reservation.bytes;
    }
    return used === 0 || used + bytes <= ceiling;
  }

  #hold(bytes: number): Disposable {
    if (bytes <= SMALL_BYTES) return NOTHING;
    const reservation = { bytes, expiresAt: Date.now() + this.#options.expiresMs };
    this.#held.add(reservation);
    return { [Symbol.dispose]: () => void this.#held.delete(reservation) };
  }

  #refusal(ceiling: number): CountersignError {
    const message = `the gateway is at its limit of ${formatBytes(ceiling)} for ${this.#options.what}; try again`;
    return new CountersignError("rate_limited", message);
  }
}

/** A message passes through these in order, so no two requests can wait for each other. */
export const MEMORY = {
  /** Expires soon, so that a slow upload cannot keep others out. */
  uploads: new MemoryBudget({
    what: "large uploads",
    bytes: 16 * MiB,
    waitMs: 3000,
    expiresMs: 2500,
  }),
  parsed: new MemoryBudget({
    what: "large requests",
    bytes: 32 * MiB,
    waitMs: 3000,
    expiresMs: 30_000,
  }),
  histories: new MemoryBudget({
    what: "histories on their way to backends",
    bytes: 16 * MiB,
    waitMs: 10_000,
    expiresMs: 30_000,
  }),
};

/** About what parsed JSON takes: two bytes a character, and an object's worth for each value. */
export function heapBytesOf({ length, values }: { length: number; values: number }): number {
  return 2 * length + 48 * values;
}
