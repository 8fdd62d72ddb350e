import { CountersignError, type ErrorBody, toErrorBody } from "../../core/protocol/errors.ts";
import { logFailure } from "../log.ts";
import type { Env } from "../settings/settings.ts";

/** An error that is thrown across RPC loses its class, so an object's methods return theirs. */
export type Reply<T> = { ok: true; value: T } | { ok: false; error: ErrorBody };

const RETRY_DELAYS_MS = [50, 250];

/** The object's side. `work` starts at once, in the caller's turn. */
export async function replyWith<T>(work: () => T | Promise<T>): Promise<Reply<T>> {
  try {
    return { ok: true, value: await work() };
  } catch (error) {
    if (!(error instanceof CountersignError)) logFailure("object_failed", error);
    return { ok: false, error: toErrorBody(error) };
  }
}

type Invoke<Stub, T> = (stub: Stub) => Promise<Reply<T>>;

/** The Worker's side. */
export interface ObjectClient<Stub> {
  once<T>(invoke: Invoke<Stub, T>): Promise<T>;
  /** Only for an idempotent method. */
  retrying<T>(invoke: Invoke<Stub, T>): Promise<T>;
}

export function objectClient<Stub>(
  env: Env,
  binding: "CONVERSATIONS" | "TENANTS",
  name: string,
): ObjectClient<Stub> {
  const jurisdiction = env.JURISDICTION as DurableObjectJurisdiction | undefined;
  const objects = jurisdiction ? env[binding].jurisdiction(jurisdiction) : env[binding];
  async function call<T>(invoke: Invoke<Stub, T>, retryDelaysMs: readonly number[]): Promise<T> {
    // A stub that has thrown stays broken, so each try gets a new one.
    const reply = await withRetries(() => invoke(objects.getByName(name) as Stub), retryDelaysMs);
    if (reply.ok) return reply.value;
    throw new CountersignError(reply.error.code, reply.error.message, reply.error.details);
  }
  return {
    once: (invoke) => call(invoke, []),
    retrying: (invoke) => call(invoke, RETRY_DELAYS_MS),
  };
}

async function withRetries<T>(send: () => Promise<T>, delaysMs: readonly number[]): Promise<T> {
  try {
    return await send();
  } catch (error) {
    const [delayMs, ...later] = delaysMs;
    if (delayMs === undefined || !isWorthRetrying(error)) {
      logFailure("object_unreachable", error);
      throw new CountersignError(
        "unavailable",
        "the gateway could not reach its storage; try again",
      );
    }
    await scheduler.wait(delayMs * (0.5 + Math.random()));
    return withRetries(send, later);
  }
}

function isWorthRetrying(error: unknown): boolean {
  const { retryable, overloaded } = Object(error) as { retryable?: boolean; overloaded?: boolean };
  return retryable === true && !overloaded;
}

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
