import { logFailure } from "../log.ts";

const RETRY_MS = 30_000;

/** An object's one alarm. Setting it costs a row write, so it is only ever moved earlier. */
export class Alarm {
  readonly #storage: DurableObjectStorage;
  /** Infinity when none is set. Undefined until storage has said. */
  #setFor: number | undefined;
  readonly #loaded: Promise<void>;

  /** Make it in the object's constructor: no event is delivered until the read below is done. */
  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
    this.#loaded = storage.getAlarm().then((at) => {
      this.#setFor ??= at ?? Infinity;
    });
  }

  /** Has the object woken at `at` or earlier. Call it after a transaction, never inside one. */
  wakeBy(at: number | undefined): void {
    if (at === undefined) return;
    if (this.#setFor === undefined) {
      void this.#loaded.then(() => this.wakeBy(at));
    } else if (at < this.#setFor) {
      this.#setFor = at;
      // The output gate holds every reply until this write is durable.
      void this.#storage.setAlarm(at);
    }
  }

  /** The body of `alarm()`. `work` calls `wakeBy` for whatever is still to come. */
  async handle(work: () => void | Promise<void>): Promise<void> {
    this.#setFor = Infinity;
    try {
      await work();
    } catch (error) {
      // Cloudflare retries a handler that throws six times, and then drops the alarm for good.
      logFailure("alarm_failed", error);
      this.wakeBy(Date.now() + RETRY_MS);
    }
  }
}
