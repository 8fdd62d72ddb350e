import type { DenialCode, Obligation } from "../../core/protocol/decision.ts";
import {
  CountersignError,
  ERROR_STATUS,
  type ErrorCode,
  misconfigured,
  unavailable,
} from "../../core/protocol/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../../core/protocol/json.ts";
import type { ApprovedBy, OpenedRun } from "../../core/protocol/runs.ts";

/** How long failures are retried when nothing is known to be waiting at the gateway. */
const RETRY_FOR_MS = 3000;
const REQUEST_TIMEOUT_MS = 5000;
const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 2000;

export interface GatewayEndpoint {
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
  retryForMs?: number;
  /** and in any case until this time. The address is then known to be good. */
  retryUntil?: number;
  signal?: AbortSignal;
}

type SendResult =
  { ok: true; body: Json | undefined } | { ok: false; error: CountersignError; retryable: boolean };

export function gatewayAt(
  url: string,
  token: string,
  extra: Record<string, string> = {},
): GatewayEndpoint {
  try {
    const headers = { ...extra, Authorization: `Bearer ${token}` };
    return { url, headers: new Headers({ ...headers, "Content-Type": "application/json" }) };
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
  { url, headers }: GatewayEndpoint,
  request: GatewayRequest,
): Promise<SendResult> {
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
  const { code, message } = body.error;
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
export function gatewayUrl(given: string | undefined): string {
  const text = requireSetting("url", given);
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
    throw misconfigured(
      `${VARIABLES.url} (or the option "url") must be an http or https URL without credentials`,
    );
  }
  return url.origin + url.pathname.replace(/\/$/, "");
}

/** What the guard acts on in a `CallReply`. */
export type ParsedCallReply =
  | { status: "allowed"; input: Json; obligations: Json[]; approvals: ApprovedBy[] | undefined }
  | { status: "parked"; deadline: number; edited: Json | undefined }
  | { status: "denied"; code: DenialCode; reason: string };

export function readCallReply(body: Json | undefined): ParsedCallReply {
  const { status, input, obligations, approvals, expiresAt, edited, code, reason } = fieldsOf(body);
  if (status === "allowed" && input !== undefined && Array.isArray(obligations)) {
    const listed = approvals === undefined ? undefined : listOf(approvals).map(readApproval);
    return { status, input, obligations, approvals: listed };
  }
  if (status === "parked" && typeof expiresAt === "string" && Date.parse(expiresAt) > 0) {
    const editedInput = isJsonObject(edited) ? edited.input : undefined;
    return { status, deadline: Date.parse(expiresAt), edited: editedInput };
  }
  if (status === "denied" && typeof code === "string" && typeof reason === "string") {
    // A newer gateway may have codes that this guard lacks. They deny all the same.
    return { status, code: code as DenialCode, reason };
  }
  throw malformed();
}

function readApproval(value: Json): ApprovedBy {
  const { principalId, roles } = fieldsOf(value);
  return { principalId: textOf(principalId), roles: listOf(roles).map(textOf) };
}

/** The obligations, if every one of them is a redaction that the guard can carry out. */
export function readRedactions(obligations: Json[]): Obligation[] | undefined {
  return obligations.every(isRedaction) ? obligations : undefined;
}

function isRedaction(value: Json): value is Extract<Obligation, { kind: "redact" }> {
  if (!isJsonObject(value) || value.kind !== "redact") return false;
  return Array.isArray(value.fields) && value.fields.every((field) => typeof field === "string");
}

export interface DiscoveredTools {
  listed: string[];
  undeclared: string[];
  unguarded: string[];
  /** Whose run it is. */
  context: JsonObject;
}

export function readCatalog(body: Json | undefined): DiscoveredTools {
  const { tools, undeclared = [], unguarded = [], context } = fieldsOf(body);
  return {
    listed: listOf(tools).map((tool) => textOf(fieldsOf(tool).name)),
    undeclared: listOf(undeclared).map(textOf),
    unguarded: listOf(unguarded).map(textOf),
    context: isJsonObject(context) ? context : {},
  };
}

export function readOpenedRun(body: Json | undefined): OpenedRun {
  const { runId, runToken, expiresAt } = fieldsOf(body);
  return { runId: textOf(runId), runToken: textOf(runToken), expiresAt: textOf(expiresAt) };
}

function fieldsOf(value: Json | undefined): JsonObject {
  if (!isJsonObject(value)) throw malformed();
  return value;
}

function listOf(value: Json | undefined): Json[] {
  if (!Array.isArray(value)) throw malformed();
  return value;
}

function textOf(value: Json | undefined): string {
  if (typeof value !== "string") throw malformed();
  return value;
}

function malformed(): CountersignError {
  return unavailable("the gateway's reply was not well formed; check COUNTERSIGN_URL");
}
