import { findCloudflareCode, WORKER_TO_WORKER } from "../../core/protocol/cloudflare.ts";
import {
  CountersignError,
  ERROR_STATUS,
  type ErrorCode,
  isResumeState,
  misconfigured,
  NotResumableError,
  unavailable,
} from "../../core/protocol/errors.ts";
import { isJsonObject, type Json } from "../../core/protocol/json.ts";
import type { ApprovedCall, DeferredCall } from "../../core/protocol/runs.ts";

/** How long failures are retried when nothing is known to be waiting at the gateway. */
const RETRY_FOR_MS = 3000;
const REQUEST_TIMEOUT_MS = 5000;
const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 2000;

/** The options that say how to reach the gateway. */
export interface GatewayOptions {
  /** The gateway's address. Default: `COUNTERSIGN_URL`. */
  url?: string | undefined;
  /** What sends each request: in a Worker, a service binding to the gateway. Default: `fetch`. */
  fetch?: Fetch | { fetch: Fetch } | undefined;
}

type Fetch = (url: string, init: RequestInit) => Promise<Response>;

export interface GatewayAddress {
  url: string;
  fetch: Fetch | undefined;
}

export interface GatewayEndpoint extends GatewayAddress {
  headers: Headers;
}

export interface GatewayRequest {
  method?: "GET" | "POST" | "DELETE";
  path: string;
  /** JSON text. */
  body?: string;
  timeoutMs?: number;
  /** Failures are retried for this long after the first, */
  retryForMs?: number;
  /** and in any case until this time. The address is then known to be good. */
  retryUntil?: number;
  signal?: AbortSignal;
}

type SendResult =
  { ok: true; body: Json | undefined } | { ok: false; error: CountersignError; retryable: boolean };

export function gatewayAt(
  { url, fetch }: GatewayAddress,
  token: string | undefined,
  extra: Record<string, string> = {},
): GatewayEndpoint {
  try {
    const headers = token === undefined ? extra : { ...extra, Authorization: `Bearer ${token}` };
    return { url, fetch, headers: new Headers({ ...headers, "Content-Type": "application/json" }) };
  } catch {
    // No `cause`: the runtime's own message quotes the token.
    throw new CountersignError(
      "unauthorized",
      "the token or key holds a character that no header can",
    );
  }
}

/** Repeats one request until the gateway answers it. Throws nothing but `CountersignError`. */
export async function send(
  gateway: GatewayEndpoint,
  request: GatewayRequest,
): Promise<Json | undefined> {
  const { retryForMs = RETRY_FOR_MS, retryUntil, signal } = request;
  let giveUpAt: number | undefined;
  for (let backoffMs = FIRST_BACKOFF_MS; ; backoffMs = Math.min(backoffMs * 2, MAX_BACKOFF_MS)) {
    const startedAt = Date.now();
    const exchange = await sendOnce(gateway, request);
    if (exchange.ok) return exchange.body;

    // A long poll may have been healthy until now, so its retry period starts now.
    giveUpAt ??= retryUntil
      ? Math.max(Date.now() + retryForMs, retryUntil)
      : startedAt + retryForMs;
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

async function sendOnce(
  { url, headers, fetch = globalThis.fetch }: GatewayEndpoint,
  request: GatewayRequest,
): Promise<SendResult> {
  const { method = "POST", path, body, timeoutMs = REQUEST_TIMEOUT_MS } = request;
  const signals = [AbortSignal.timeout(timeoutMs)];
  if (request.signal) signals.push(request.signal);
  try {
    const signal = AbortSignal.any(signals);
    // A redirect would carry the key to another host, and let that host release calls.
    const response = await fetch(url + path, { method, headers, body, signal, redirect: "manual" });
    const text = await response.text();
    if (response.status === 404 && findCloudflareCode(text) === WORKER_TO_WORKER) {
      const message = `Cloudflare refused a fetch from this Worker to the gateway (error ${WORKER_TO_WORKER}); pass a service binding as the option "fetch"`;
      return { ok: false, error: misconfigured(message), retryable: false };
    }
    const reply = parseOrNothing(text);
    // During downtime a proxy may answer in the gateway's place, with any status.
    const isForeign = response.ok ? !isJsonObject(reply) : !errorIn(reply);
    if (request.retryUntil && isForeign) {
      return { ok: false, error: foreignError(response.status, true), retryable: true };
    }
    return readResponse(response.status, reply);
  } catch (cause) {
    const error = unavailable("the gateway could not be reached", { cause });
    return { ok: false, error, retryable: true };
  }
}

function readResponse(status: number, body: Json | undefined): SendResult {
  if (status >= 200 && status < 300) return { ok: true, body };
  const retryable = status >= 500 || status === 429 || status === 408;
  return { ok: false, error: errorIn(body) ?? foreignError(status, retryable), retryable };
}

function errorIn(body: Json | undefined): CountersignError | undefined {
  if (!isJsonObject(body) || !isJsonObject(body.error)) return undefined;
  const { code, message, details } = body.error;
  if (isJsonObject(details) && isResumeState(details.state))
    return new NotResumableError(details.state);
  if (typeof code !== "string" || !Object.hasOwn(ERROR_STATUS, code)) return undefined;
  return typeof message === "string" ? new CountersignError(code as ErrorCode, message) : undefined;
}

/** A failure that the gateway did not write: it came from a proxy, or from some other server. */
function foreignError(status: number, retryable: boolean): CountersignError {
  return retryable
    ? unavailable(`the gateway could not be reached (HTTP ${status})`)
    : misconfigured(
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

/** Where a run keeps its link. It is private to this package. */
export const LINK: unique symbol = Symbol("countersign.link");

/** How one run reaches the gateway. */
export interface RunLink {
  gateway: GatewayEndpoint;
  agent: string;
  /** Aborts when the backend itself ends this run, or a run above it. */
  ended?: AbortSignal;
  /** The calls that were deferred in this run, so far. */
  deferred: DeferredCall[];
  /** The call that `resume` opened this run for. */
  approved?: ApprovedCall;
  /** Set once that call has been released to this run. */
  hasClaimed?: true;
}

/** Aborts with `signal`, or when the run ends. */
export function untilEnded(
  link: RunLink | undefined,
  signal: AbortSignal | undefined,
): AbortSignal {
  return AbortSignal.any([link?.ended, signal].filter((given) => given !== undefined));
}

const VARIABLES = { url: "COUNTERSIGN_URL", key: "COUNTERSIGN_BACKEND_KEY" } as const;

/** An option, or else its environment variable in a runtime that has `process.env`. */
export function requireSetting(option: keyof typeof VARIABLES, given: string | undefined): string {
  const runtime: { process?: { env?: Record<string, string | undefined> } } = globalThis;
  const value = given ?? runtime.process?.env?.[VARIABLES[option]];
  if (value) return value;
  throw misconfigured(
    `the guard needs ${VARIABLES[option]}: set it, or pass the option "${option}"`,
  );
}

/** The gateway's address, without a slash at the end. It may have a path. */
export function addressOf({ url: given, fetch }: GatewayOptions): GatewayAddress {
  const text = requireSetting("url", given);
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
    throw misconfigured(
      `${VARIABLES.url} (or the option "url") must be an http or https URL without credentials`,
    );
  }
  return {
    url: url.origin + url.pathname.replace(/\/$/, ""),
    fetch: typeof fetch === "object" ? (to, init) => fetch.fetch(to, init) : fetch,
  };
}
