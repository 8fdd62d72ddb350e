import { CountersignError } from "../../src/core/protocol/errors.ts";

/** A sleep this short is part of its request's work. A longer one waits for time to pass. */
const SHORT_SLEEP_MS = 2000;

/** A tick that a promise's callback queues runs only when no such callback is left. */
const idle = () => new Promise((resolve) => process.nextTick(resolve));

/** The clock, and every request that waits. None goes on until a history says so. */
export class Scheduler {
  /** Each has an `owner`, and `resolve` to let it go on. A timer has `at` too. */
  waits = [];
  #count = 0;
  #error;

  constructor(now) {
    this.now = now;
  }

  pause(owner) {
    return this.#wait({ owner, isShort: true }).promise;
  }

  sleep(owner, ms, interrupt) {
    const timer = this.#wait({ owner, at: this.now + ms, isShort: ms <= SHORT_SLEEP_MS });
    interrupt?.then(() => this.#wake(timer));
    return timer.promise;
  }

  /** Starts a request, and takes it and whatever it wakes through at most `steps` short waits. */
  async start(request, steps) {
    const first = this.#count;
    request().catch((error) => {
      if (!(error instanceof CountersignError)) this.#error ??= error;
    });
    await this.settle(steps, first);
  }

  async resume(wait, steps) {
    const first = this.#count;
    this.#finish(wait);
    await this.settle(steps, first);
  }

  /** Time passes. It fires no alarm, since one may be late. */
  async advance(ms, steps) {
    const first = this.#count;
    this.now += ms;
    for (const wait of this.waits.filter(({ at }) => at <= this.now)) this.#wake(wait);
    await this.settle(steps, first);
  }

  /** Lets everything run that can, and throws what a request threw. */
  async settle(steps = 0, first = 0) {
    for (let taken = 0; ; taken++) {
      await idle();
      if (this.#error) throw this.#error;
      const next = this.waits.findLast(({ id, isShort }) => id >= first && isShort);
      if (!next || taken >= steps) return;
      this.#finish(next);
    }
  }

  drop(owner) {
    this.waits = this.waits.filter((wait) => wait.owner !== owner);
  }

  remove(wait) {
    this.waits = this.waits.filter((other) => other !== wait);
  }

  #wait(details) {
    this.waits.push({ id: this.#count++, ...details, ...Promise.withResolvers() });
    return this.waits.at(-1);
  }

  #finish(wait) {
    this.now = Math.max(this.now, wait.at ?? 0);
    this.#wake(wait);
  }

  #wake(wait) {
    if (!this.waits.includes(wait)) return;
    this.remove(wait);
    wait.resolve();
  }
}
