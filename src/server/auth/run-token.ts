import { decodeProtectedHeader, errors, jwtVerify, SignJWT } from "jose";
import * as z from "zod";
import { BoundedCache } from "../../core/protocol/bounded-cache.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { TIMING } from "../../core/protocol/limits.ts";
import type { Env } from "../settings/env.ts";
import { type Settings, settingsOf } from "../settings/settings.ts";

export interface RunClaims {
  runId: string;
  conversationId: string;
  agent: string;
  tenantId: string;
  principalId: string;
  /** The run's deadline, in milliseconds. The token outlives it, to collect final replies. */
  expiresAt: number;
}

const ALGORITHM = "HS256";
const TYPE = "countersign-run+jwt";
const ISSUER = "countersign";
const AUDIENCE = "countersign:run";

const claimsSchema: z.ZodType<RunClaims> = z.object({
  runId: z.string(),
  conversationId: z.string(),
  agent: z.string(),
  tenantId: z.string(),
  principalId: z.string(),
  expiresAt: z.number(),
});

export async function signRunToken(env: Env, claims: RunClaims): Promise<string> {
  // Parsing drops whatever else the caller's object holds: a backend can read this payload.
  return new SignJWT({ ...claimsSchema.parse(claims) })
    .setProtectedHeader({ alg: ALGORITHM, typ: TYPE })
    .setIssuer(ISSUER)
    .setAudience(AUDIENCE)
    .setExpirationTime(Math.ceil((claims.expiresAt + TIMING.collectAfterRunMs) / 1000))
    .sign(await keyOf(settingsOf(env).runTokenSecrets[0]));
}

/** A run shows its token with every call. By settings, so that a changed secret starts afresh. */
const verified = new WeakMap<Settings, BoundedCache<RunClaims>>();
const VERIFIED_LENGTH = 2_000_000;

export async function verifyRunToken(env: Env, token: string): Promise<RunClaims> {
  const settings = settingsOf(env);
  const tokens = verified.get(settings) ?? new BoundedCache<RunClaims>(VERIFIED_LENGTH);
  verified.set(settings, tokens);
  const known = tokens.get(token);
  if (known && Date.now() < known.expiresAt) return known;
  const claims = await verify(settings, token);
  tokens.set(token, claims, token.length);
  return claims;
}

async function verify({ runTokenSecrets }: Settings, token: string): Promise<RunClaims> {
  const expected = { algorithms: [ALGORITHM], typ: TYPE, issuer: ISSUER, audience: AUDIENCE };
  let failure: unknown;
  for (const secret of runTokenSecrets) {
    const key = await keyOf(secret);
    try {
      const { payload } = await jwtVerify(token, key, { ...expected, requiredClaims: ["exp"] });
      return claimsSchema.parse(payload);
    } catch (error) {
      failure = error;
      if (!(error instanceof errors.JWSSignatureVerificationFailed)) break;
    }
  }
  throw new CountersignError("unauthorized", explain(failure, token));
}

/** Tells the two kinds of token apart by the header. It verifies nothing. */
export function isRunToken(token: string): boolean {
  try {
    return decodeProtectedHeader(token).typ === TYPE;
  } catch {
    return false;
  }
}

function explain(error: unknown, token: string): string {
  if (!isRunToken(token)) {
    return "this route takes a run token: the runToken of POST /v1/runs, or the Countersign-Run-Token header of a relayed run";
  }
  if (error instanceof errors.JWTExpired) return "the run token has expired";
  return "the run token was not signed by this gateway, or RUN_TOKEN_SECRET has changed since";
}

const keys = new Map<string, CryptoKey>();

/** Each `type` of token has its own key. */
export async function keyOf(secret: string, type = TYPE): Promise<CryptoKey> {
  const name = `${type} ${secret}`;
  const key = keys.get(name) ?? (await deriveKey(secret, type));
  keys.set(name, key);
  return key;
}

/** HKDF gives a key of the right size from a secret of any length, and for this use alone. */
async function deriveKey(secret: string, type: string): Promise<CryptoKey> {
  const utf8 = new TextEncoder();
  return crypto.subtle.deriveKey(
    { name: "HKDF", hash: "SHA-256", salt: new Uint8Array(), info: utf8.encode(type) },
    await crypto.subtle.importKey("raw", utf8.encode(secret), "HKDF", false, ["deriveKey"]),
    { name: "HMAC", hash: "SHA-256", length: 256 },
    false,
    ["sign", "verify"],
  );
}
