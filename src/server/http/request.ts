import type { Context, Next } from "hono";
import type * as z from "zod";
import {
  CountersignError,
  ERROR_STATUS,
  type ErrorBody,
  NotResumableError,
  toErrorBody,
} from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import {
  countValues,
  type IfInexact,
  isJsonObject,
  type Json,
  type JsonObject,
  parseJson,
} from "../../core/protocol/json.ts";
import { KEY_PREFIX } from "../../core/protocol/keys.ts";
import { formatBytes, LIMITS } from "../../core/protocol/limits.ts";
import { parseWith } from "../../core/protocol/parse.ts";
import { BACKEND_KEY_HEADER } from "../../core/protocol/runs.ts";
import { decodeUtf8 } from "../../core/protocol/text.ts";
import { type Program, verifyKey } from "../auth/program-keys.ts";
import { RateLimitedError, spendRequest } from "../auth/rate-limit.ts";
import {
  type RunClaims,
  secretMatches,
  type TokenUse,
  verifyRunToken,
  verifyUserToken,
} from "../auth/tokens.ts";
import { heapBytesOf, MEMORY, SMALL_BYTES } from "../durable/memory-budget.ts";
import { type Env, rotatingSecrets, settingsOf } from "../settings/settings.ts";

export type AppEnv = { Bindings: Env };
export type Ctx = Context<AppEnv>;

export function bearerOf(c: Ctx): string {
  const token = findBearer(c);
  if (token) return token;
  throw new CountersignError(
    "unauthorized",
    "this route needs a token in the header `Authorization: Bearer <token>`",
  );
}

export async function userOf(c: Ctx, token = bearerOf(c), use?: TokenUse): Promise<Identity> {
  const identity = await verifyUserToken(c.env, token, use);
  spendRequest(c.env, "user", identity);
  return identity;
}

/** Undefined unless the request shows a key for programs. */
export async function programOf(
  c: Ctx,
  { fresh = false, key = findBearer(c) } = {},
): Promise<Program | undefined> {
  if (!key?.startsWith(KEY_PREFIX)) return undefined;
  const program = await verifyKey(c.env, key, fresh);
  spendRequest(c.env, "run", program.identity);
  return program;
}

/** Where a program's key is one credential among others, that of another agent is none at all. */
export function requireKeyOf(program: Program, agent: string): Identity {
  if (program.agent === agent) return program.identity;
  throw new CountersignError("unauthorized", `this key is for the agent "${program.agent}"`);
}

export async function runOf(c: Ctx, token = bearerOf(c)): Promise<RunClaims> {
  const run = await verifyRunToken(c.env, token);
  spendRequest(c.env, "run", run);
  return run;
}

export function requireRunOf(run: RunClaims, agent: string): RunClaims {
  if (agent === run.agent) return run;
  const message = `this run token is for the agent "${run.agent}", not "${agent}"`;
  throw new CountersignError("forbidden", message);
}

/** Whether the request has one of the bundle's secrets as its backend key. */
export async function showsSecret(c: Ctx, name: string): Promise<boolean> {
  const given = c.req.header(BACKEND_KEY_HEADER);
  for (const key of rotatingSecrets(c.env, name)) {
    if (given && (await secretMatches(given, key))) return true;
  }
  return false;
}

/** Whether the request shows `ADMIN_TOKEN`. */
export async function isAdministrator(c: Ctx): Promise<boolean> {
  const token = findBearer(c);
  return token !== undefined && secretMatches(token, settingsOf(c.env).adminToken);
}

function findBearer(c: Ctx): string | undefined {
  return c.req.header("Authorization")?.match(/^Bearer +(.+)$/is)?.[1];
}

const REQUEST_BODY = "the request body";
const DISCARD_MS = 500;

const reservations = new WeakMap<Ctx, Disposable>();

/** A parsed body counts against the isolate's memory until its route has answered. */
export async function releaseBody(c: Ctx, next: Next): Promise<void> {
  try {
    await next();
  } finally {
    reservations.get(c)?.[Symbol.dispose]();
  }
}

/** Reads the body as UTF-8, less any byte order mark. */
export async function readText(...args: Parameters<typeof readBytes>): Promise<string> {
  return decodeUtf8(await readBytes(...args), args[2]);
}

/** Keeps nothing past the limit. `reserve` is awaited before a large body is read, with the most that it may take. */
export async function readBytes(
  c: Ctx,
  limitBytes: number,
  what: string,
  reserve?: (bytes: number) => Promise<void>,
): Promise<Uint8Array> {
  const { body } = c.req.raw;
  if (!body) return new Uint8Array();
  const stated = c.req.header("Content-Length");
  let bytes: ArrayBuffer | undefined;
  try {
    if (stated === undefined) bytes = await readUpTo(body, limitBytes, reserve);
    else if (Number(stated) <= limitBytes) {
      await reserve?.(Number(stated));
      bytes = await c.req.raw.arrayBuffer();
    }
  } catch (error) {
    await discardBriefly(body);
    throw error;
  }
  if (!bytes) {
    await discardBriefly(body);
    const message = `${what} is larger than the limit of ${formatBytes(limitBytes)}`;
    throw new CountersignError("too_large", message);
  }
  return new Uint8Array(bytes);
}

/** Ignores the content type, as a bare `curl -d` needs. An empty body reads as `{}`. */
export async function readJson(
  c: Ctx,
  limitBytes: number = LIMITS.requestBytes,
  what = REQUEST_BODY,
  ifInexact?: IfInexact,
): Promise<Json> {
  let upload: Disposable | undefined;
  try {
    const text = await readText(c, limitBytes, what, async (bytes) => {
      upload = await MEMORY.uploads.reserve(bytes);
    });
    const size = { length: text.length, values: countValues(text, what) };
    reservations.set(c, await MEMORY.parsed.reserve(heapBytesOf(size)));
    return text.trim() === "" ? {} : parseJson(text, what, ifInexact);
  } finally {
    upload?.[Symbol.dispose]();
  }
}

export async function readObject(c: Ctx): Promise<JsonObject> {
  const body = await readJson(c);
  if (isJsonObject(body)) return body;
  throw new CountersignError("invalid_input", `${REQUEST_BODY} must be a JSON object`);
}

export async function readBody<T>(c: Ctx, schema: z.ZodType<T>, ifInexact?: IfInexact): Promise<T> {
  const body = await readJson(c, LIMITS.requestBytes, REQUEST_BODY, ifInexact);
  return parseBody(schema, body);
}

export function parseBody<T>(schema: z.ZodType<T>, body: unknown): T {
  return parseWith(schema, body, REQUEST_BODY);
}

async function readUpTo(
  body: ReadableStream<Uint8Array>,
  limitBytes: number,
  reserve: ((bytes: number) => Promise<void>) | undefined,
): Promise<ArrayBuffer | undefined> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of body.values({ preventCancel: true })) {
    const wasSmall = bytes <= SMALL_BYTES;
    bytes += chunk.byteLength;
    if (bytes > limitBytes) return undefined;
    if (wasSmall && bytes > SMALL_BYTES) await reserve?.(limitBytes);
    chunks.push(chunk);
  }
  return new Blob(chunks).arrayBuffer();
}

/** Answering mid-upload resets the connection, and the client often sees that and not the 413. */
async function discardBriefly(body: ReadableStream): Promise<void> {
  const discarded = body.pipeTo(new WritableStream()).catch(() => {});
  await Promise.race([discarded, scheduler.wait(DISCARD_MS)]);
}

export function uncached(body: unknown): Response {
  return Response.json(body, { headers: { "Cache-Control": "no-store" } });
}

/** `toJson` gives the error another API's shape. */
export function answerError(
  error: unknown,
  c: Ctx,
  toJson?: (body: ErrorBody) => object,
): Response {
  const body = toErrorBody(error);
  const status = ERROR_STATUS[body.code];
  if (status === 429) {
    const seconds = error instanceof RateLimitedError ? error.retryAfterSeconds : 1;
    c.header("Retry-After", String(seconds));
  }
  if (status === 401) c.header("WWW-Authenticate", "Bearer");
  const state = error instanceof NotResumableError && { details: { state: error.state } };
  return c.json(toJson?.(body) ?? { error: { ...body, ...state } }, status);
}

export function answerNotFound(c: Ctx): Response {
  const message = `there is no ${c.req.method} route at this path`;
  return answerError(new CountersignError("not_found", message), c);
}
