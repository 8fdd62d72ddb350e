/** Runs some work one at a time. At most one run waits, however many callers there are. */
export class SingleFlight {
  readonly #work: () => Promise<void>;
  #last: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;

  /** `work` must not reject. */
  constructor(work: () => Promise<void>) {
    this.#work = work;
  }

  /** Resolves once the runs that have been asked for are over. */
  get idle(): Promise<void> {
    return this.#last;
  }

  /** Resolves after a run that began no earlier than this call. */
  run(): Promise<void> {
    this.#next ??= this.#last.then(() => {
      this.#next = undefined;
      return this.#work();
    });
    this.#last = this.#next;
    return this.#next;
  }
}
