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
  /** The most that one owner may hold. Their first reservation may be larger. */
  bytesPerOwner?: number;
  /** Spaces large work out, so that the isolate's one thread is mostly free for other requests. */
  bytesPerSecond?: number;
}

export interface Reservation extends Disposable {
  /** Puts off its expiry. `bytes` is how much is held from now on. */
  renew(bytes?: number): void;
}

const NOTHING: Reservation = { [Symbol.dispose](): void {}, renew(): void {} };

/** Bounds what all of an isolate's requests and objects hold at once, since they share 128 MB. */
class MemoryBudget {
  readonly #options: BudgetOptions;
  readonly #held = new Set<{ bytes: number; expiresAt: number; owner?: string }>();
  #nextTurnAt = 0;

  constructor(options: BudgetOptions) {
    this.#options = options;
  }

  /** Waits briefly for room. Something larger than the whole budget gets it once nothing else is held. */
  async reserve(bytes: number, owner?: string): Promise<Reservation> {
    if (bytes <= SMALL_BYTES) return NOTHING;
    const {
      bytes: ceiling,
      waitMs,
      bytesPerOwner = Infinity,
      bytesPerSecond = Infinity,
    } = this.#options;
    const giveUpAt = Date.now() + waitMs;
    // It polls because the runtime cancels a request that only waits for another's promise.
    const fits = (): boolean =>
      this.#fits(bytes, ceiling) && this.#fits(bytes, bytesPerOwner, owner);
    while (Date.now() < this.#nextTurnAt || !fits()) {
      if (Date.now() >= giveUpAt) throw this.#refusal(ceiling);
      await scheduler.wait(POLL_MS);
    }
    this.#nextTurnAt = Date.now() + (1000 * bytes) / bytesPerSecond;
    return this.#hold(bytes, owner);
  }

  /** For what is in memory already, so waiting would not help. It may take the budget to double. */
  reserveNow(bytes: number): Disposable {
    if (bytes <= SMALL_BYTES) return NOTHING;
    const ceiling = 2 * this.#options.bytes;
    if (!this.#fits(bytes, ceiling)) throw this.#refusal(ceiling);
    return this.#hold(bytes);
  }

  #fits(bytes: number, ceiling: number, owner?: string): boolean {
    let used = 0;
    for (const reservation of this.#held) {
      if (reservation.expiresAt <= Date.now()) this.#held.delete(reservation);
      else if (owner === undefined || owner === reservation.owner) used += reservation.bytes;
    }
    return used === 0 || used + bytes <= ceiling;
  }

  #hold(bytes: number, owner?: string): Reservation {
    const reservation = { bytes, owner, expiresAt: 0 };
    const renew = (held = reservation.bytes): void => {
      reservation.bytes = held;
      reservation.expiresAt = Date.now() + this.#options.expiresMs;
      this.#held.add(reservation);
    };
    renew();
    return { renew, [Symbol.dispose]: () => void this.#held.delete(reservation) };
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
    bytesPerSecond: 48 * MiB,
  }),
  parsed: new MemoryBudget({
    what: "large requests",
    bytes: 32 * MiB,
    waitMs: 3000,
    expiresMs: 30_000,
  }),
  /** Held for as long as the model and the approvers take, so one tenant gets only half. */
  modelRequests: new MemoryBudget({
    what: "large model requests",
    bytes: 64 * MiB,
    bytesPerOwner: 32 * MiB,
    waitMs: 30_000,
    expiresMs: 30_000,
  }),
  histories: new MemoryBudget({
    what: "histories on their way to backends",
    bytes: 16 * MiB,
    waitMs: 10_000,
    expiresMs: 30_000,
    bytesPerSecond: 48 * MiB,
  }),
};

/** About what parsed JSON takes: two bytes a character, and an object's worth for each value. */
export function heapBytesOf({ length, values }: { length: number; values: number }): number {
  return 2 * length + 48 * values;
}
