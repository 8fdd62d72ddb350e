import { CountersignError, type ErrorBody, toErrorBody } from "../../core/protocol/errors.ts";
import { logFailure } from "../log.ts";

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

/** The Worker's side. Ask for `retry` only where doing the same twice is harmless. */
export async function callObject<Stub, T>(
  namespace: DurableObjectNamespace,
  name: string,
  invoke: (stub: Stub) => Promise<Reply<T>>,
  options: { retry?: boolean } = {},
): Promise<T> {
  // A stub that has thrown stays broken, so each try gets a new one.
  const send = (): Promise<Reply<T>> => invoke(namespace.getByName(name) as Stub);
  const reply = await withRetries(send, options.retry ? RETRY_DELAYS_MS : []);
  if (reply.ok) return reply.value;
  throw new CountersignError(reply.error.code, reply.error.message, reply.error.details);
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
