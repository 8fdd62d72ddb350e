const VERSION_KEY = "schemaVersion";

/**
 * Runs the steps that this object has not run yet, all or none. Call it from the constructor.
 * A released step is never edited: a change to the schema is a new step at the end.
 */
export function migrate(storage: DurableObjectStorage, steps: readonly string[]): void {
  const version = storage.kv.get<number>(VERSION_KEY) ?? 0;
  if (version === steps.length) return;
  if (version > steps.length) {
    throw new Error(
      `this object's schema is version ${version}, but this release knows only ${steps.length}`,
    );
  }
  storage.transactionSync(() => {
    for (const step of steps.slice(version)) storage.sql.exec(step);
    storage.kv.put(VERSION_KEY, steps.length);
  });
}
