import { CountersignError, ERROR_STATUS, type ErrorCode } from "../../core/protocol/errors.ts";
import { isJsonObject, type Json } from "../../core/protocol/json.ts";

/** How long failures are retried when nothing is known to be waiting at the gateway. */
const PATIENCE_MS = 3000;
const REQUEST_TIMEOUT_MS = 5000;
const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 2000;

export interface Gateway {
  url: string;
  headers: Headers;
}

export interface GatewayRequest {
  method?: "GET" | "POST" | "DELETE";
  path: string;
  /** JSON text. */
  body?: string;
  timeoutMs?: number;
  /** Failures are retried for this long after the first, */
  patienceMs?: number;
  /** and in any case until this time. The address is then known to be good. */
  retryUntil?: number;
  signal?: AbortSignal;
}

type Exchange =
  { ok: true; body: Json | undefined } | { ok: false; error: CountersignError; retryable: boolean };

export function gatewayAt(url: string, token: string, extra: Record<string, string> = {}): Gateway {
  try {
    const headers = { ...extra, Authorization: `Bearer ${token}` };
    return { url, headers: new Headers({ ...headers, "Content-Type": "application/json" }) };
  } catch {
    // The runtime's own message quotes the value.
    throw new CountersignError(
      "unauthorized",
      "the token or key holds a character that no header can",
    );
  }
}

/** Repeats one request until the gateway answers it. Throws nothing but `CountersignError`. */
export async function send(gateway: Gateway, request: GatewayRequest): Promise<Json | undefined> {
  const { patienceMs = PATIENCE_MS, retryUntil, signal } = request;
  let giveUpAt: number | undefined;
  for (let backoffMs = FIRST_BACKOFF_MS; ; backoffMs = Math.min(backoffMs * 2, MAX_BACKOFF_MS)) {
    const startedAt = Date.now();
    const exchange = await sendOnce(gateway, request);
    if (exchange.ok) return exchange.body;

    // A request that waits at the gateway may have been sound until just now.
    giveUpAt ??= retryUntil
      ? Math.max(Date.now() + patienceMs, retryUntil)
      : startedAt + patienceMs;
    const leftMs = giveUpAt - Date.now();
    if (!exchange.retryable || leftMs <= 0) throw exchange.error;
    // Jitter, so that the calls that a restart cut off do not all come back at once.
    await pause(Math.min(backoffMs * (0.5 + Math.random() / 2), leftMs), signal);
    if (signal?.aborted) throw exchange.error;
  }
}

/** Resolves after `ms`, or as soon as `signal` aborts. */
export function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  if (ms <= 0 || signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    signal?.addEventListener("abort", wake);
  });
}

async function sendOnce({ url, headers }: Gateway, request: GatewayRequest): Promise<Exchange> {
  const { method = "POST", path, body, timeoutMs = REQUEST_TIMEOUT_MS } = request;
  const signals = [AbortSignal.timeout(timeoutMs)];
  if (request.signal) signals.push(request.signal);
  try {
    const signal = AbortSignal.any(signals);
    // A redirect would carry the key to another host, and let that host release calls.
    const response = await fetch(url + path, { method, headers, body, signal, redirect: "manual" });
    const reply = parseOrNothing(await response.text());
    // During downtime a proxy may answer in the gateway's place, with any status.
    const isForeign = response.ok ? !isJsonObject(reply) : !errorIn(reply);
    if (request.retryUntil && isForeign) {
      return { ok: false, error: foreignError(response.status, true), retryable: true };
    }
    return readResponse(response.status, reply);
  } catch {
    const error = new CountersignError("unavailable", "the gateway could not be reached");
    return { ok: false, error, retryable: true };
  }
}

function readResponse(status: number, body: Json | undefined): Exchange {
  if (status >= 200 && status < 300) return { ok: true, body };
  const retryable = status >= 500 || status === 429 || status === 408;
  return { ok: false, error: errorIn(body) ?? foreignError(status, retryable), retryable };
}

function errorIn(body: Json | undefined): CountersignError | undefined {
  if (!isJsonObject(body) || !isJsonObject(body.error)) return undefined;
  const { code, message } = body.error;
  if (typeof code !== "string" || !Object.hasOwn(ERROR_STATUS, code)) return undefined;
  return typeof message === "string" ? new CountersignError(code as ErrorCode, message) : undefined;
}

/** A failure that the gateway did not write: it came from a proxy, or from some other server. */
function foreignError(status: number, retryable: boolean): CountersignError {
  return retryable
    ? new CountersignError("unavailable", `the gateway could not be reached (HTTP ${status})`)
    : new CountersignError(
        "capability_unavailable",
        `COUNTERSIGN_URL must be the gateway's own address, but it answered HTTP ${status}`,
      );
}

function parseOrNothing(text: string): Json | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
