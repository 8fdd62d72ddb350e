const POLL_MS = 4;
const PATIENCE_MS = 1000;

/**
 * Lets one request load a value while others that need it wait for the cache to fill. They poll on
 * their own timers: a promise belongs to the request that made it, and never settles if that
 * request is cancelled. For the same reason they wait only so long before loading it themselves.
 */
export class SharedLoads {
  readonly #claims = new Map<string, { until: number }>();

  async get<T>(key: string, cached: () => T | undefined, load: () => Promise<T>): Promise<T> {
    const giveUpAt = Date.now() + PATIENCE_MS;
    let value = cached();
    while (
      value === undefined &&
      Date.now() < Math.min(this.#claims.get(key)?.until ?? 0, giveUpAt)
    ) {
      await scheduler.wait(POLL_MS);
      value = cached();
    }
    if (value !== undefined) return value;

    const claim = { until: Date.now() + PATIENCE_MS };
    this.#claims.set(key, claim);
    try {
      return await load();
    } finally {
      if (this.#claims.get(key) === claim) this.#claims.delete(key);
    }
  }
}
