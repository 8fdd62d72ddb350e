import { base64url, decodeJwt, decodeProtectedHeader, errors, jwtVerify, SignJWT } from "jose";
import * as z from "zod";
import { BoundedCache } from "../../core/protocol/bounded-cache.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { type JsonObject, parseJson } from "../../core/protocol/json.ts";
import { KEY_PREFIX } from "../../core/protocol/keys.ts";
import { TIMING } from "../../core/protocol/limits.ts";
import { sha256 } from "../../core/protocol/text.ts";
import { PolicyCache } from "../db/policy-cache.ts";
import type { Issuer } from "../settings/issuers.ts";
import { type Env, type Settings, settingsOf } from "../settings/settings.ts";
import { ambiguousRolesClaim, identityOf, unauthorized } from "./claims.ts";
import { keysOf } from "./issuer-keys.ts";

export const ALGORITHMS =
  "RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 ES512 EdDSA Ed25519".split(" ");
const SHARED_SECRET_ALGORITHMS = ["HS256", "HS384", "HS512"];
/** For `nbf` alone: `identityOf` checks `exp` with no tolerance. */
const CLOCK_SKEW_SECONDS = 5;

const UTF8 = new TextEncoder();

export interface TokenUse {
  /** The agent whose MCP endpoint is asking. Without it, a token for such an endpoint is refused. */
  mcpAgent?: string;
}

/** Verifies a user's JWT. An error names the cause and quotes nothing from the token. */
export async function verifyUserToken(
  env: Env,
  token: string,
  { mcpAgent }: TokenUse = {},
): Promise<Identity> {
  if (token.startsWith(KEY_PREFIX)) {
    throw unauthorized(
      "this is a key for programs, which can ask but never act for a person; this route takes the user's JWT",
    );
  }
  const issuer = claimedIssuer(settingsOf(env).issuers, token);
  await jwtVerify(token, keysOf(issuer), {
    algorithms: ALGORITHMS,
    issuer: issuer.issuer,
    clockTolerance: CLOCK_SKEW_SECONDS,
  }).catch((error: unknown) => {
    throw error instanceof CountersignError ? error : unauthorized(explainUserToken(error));
  });
  const identity = identityOf(issuer, claimsIn(token), Date.now(), mcpAgent);
  const whole = ambiguousRolesClaim(issuer, identity.claims);
  return whole && (await isRoleName(env, whole))
    ? { ...identity, claimedRoles: [whole] }
    : identity;
}

async function isRoleName(env: Env, name: string): Promise<boolean> {
  const cache = PolicyCache.of(env.DB);
  const head = await cache.head();
  return head.bundle !== undefined && (await cache.bundle(head)).compiled.roles.has(name);
}

/** Parsed here, since jose can round two 64-bit ids to the same number. */
function claimsIn(token: string): JsonObject {
  const text = new TextDecoder().decode(base64url.decode(token.split(".")[1] ?? ""));
  return parseJson(text, "the token", "quote") as JsonObject;
}

/** Reads the unverified token, only to choose whose keys must have signed it. */
function claimedIssuer(issuers: Issuer[], token: string): Issuer {
  const { alg, iss } = peek(token);
  if (SHARED_SECRET_ALGORITHMS.includes(alg ?? "")) {
    throw unauthorized(
      isRunToken(token)
        ? "this is a run token, which can ask but never act for a person; this route takes the user's JWT"
        : `the token is signed with ${alg}, a shared secret that lets whoever verifies tokens forge them; switch the issuer to asymmetric keys such as RS256 or ES256`,
    );
  }
  if (!ALGORITHMS.includes(alg ?? "")) {
    throw unauthorized(
      `the token needs an asymmetric signature algorithm: ${ALGORITHMS.join(", ")}`,
    );
  }
  if (iss === undefined) throw unauthorized(`the token has no "iss" claim`);
  const issuer = issuers.find((entry) => entry.issuer === iss);
  if (issuer) return issuer;
  throw unauthorized(
    `the token's "iss" claim is no issuer in AUTH_ISSUERS; it must match exactly, a trailing slash included`,
  );
}

function peek(token: string): { alg: string | undefined; iss: unknown } {
  try {
    return { alg: decodeProtectedHeader(token).alg, iss: decodeJwt(token).iss };
  } catch {
    throw unauthorized("the token is not a JWT");
  }
}

function explainUserToken(error: unknown): string {
  if (error instanceof errors.JWTExpired) return "the token has expired";
  if (error instanceof errors.JWTClaimValidationFailed) {
    return error.claim === "nbf" && error.reason === "check_failed"
      ? `the token is not valid yet: its "nbf" claim is over ${CLOCK_SKEW_SECONDS} s ahead`
      : `the token's "${error.claim}" claim is not a time`;
  }
  if (error instanceof errors.JWKSNoMatchingKey) {
    return `the token's signing key is not among its issuer's keys`;
  }
  if (error instanceof errors.JWKSMultipleMatchingKeys) {
    return `the token needs a "kid" that names exactly one of its issuer's keys`;
  }
  if (error instanceof errors.JWSSignatureVerificationFailed) {
    return "the token's signature is not valid";
  }
  return "the token's signature cannot be checked: the token is malformed, or its issuer's key is (RSA needs 2048 bits)";
}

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

/** A run sends its token with every call. Cached by settings, so that a new secret empties the cache. */
const verified = new WeakMap<Settings, BoundedCache<RunClaims>>();
const VERIFIED_LENGTH = 2_000_000;

export async function verifyRunToken(env: Env, token: string): Promise<RunClaims> {
  const settings = settingsOf(env);
  const tokens = verified.get(settings) ?? new BoundedCache<RunClaims>(VERIFIED_LENGTH);
  verified.set(settings, tokens);
  const known = tokens.get(token);
  if (known && Date.now() < known.expiresAt) return known;
  const claims = await verifyWithEachSecret(settings, token);
  tokens.set(token, claims, token.length);
  return claims;
}

async function verifyWithEachSecret(
  { runTokenSecrets }: Settings,
  token: string,
): Promise<RunClaims> {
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
  throw new CountersignError("unauthorized", explainRunToken(failure, token));
}

/** Tells the two kinds of token apart by the header. It verifies nothing. */
export function isRunToken(token: string): boolean {
  try {
    return decodeProtectedHeader(token).typ === TYPE;
  } catch {
    return false;
  }
}

function explainRunToken(error: unknown, token: string): string {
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
  return crypto.subtle.deriveKey(
    { name: "HKDF", hash: "SHA-256", salt: new Uint8Array(), info: UTF8.encode(type) },
    await crypto.subtle.importKey("raw", UTF8.encode(secret), "HKDF", false, ["deriveKey"]),
    { name: "HMAC", hash: "SHA-256", length: 256 },
    false,
    ["sign", "verify"],
  );
}

/** Compares in constant time. Comparing hashes hides the secret's length as well. */
export async function secretMatches(given: string, expected: string): Promise<boolean> {
  const [a, b] = await Promise.all([sha256(given), sha256(expected)]);
  return crypto.subtle.timingSafeEqual(a, b);
}
