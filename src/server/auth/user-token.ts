import { base64url, decodeJwt, decodeProtectedHeader, errors, jwtVerify } from "jose";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { type JsonObject, parseJson } from "../../core/protocol/json.ts";
import { PolicyCache } from "../db/policy-cache.ts";
import type { Env } from "../settings/env.ts";
import type { Issuer } from "../settings/issuers.ts";
import { settingsOf } from "../settings/settings.ts";
import { ambiguousRolesClaim } from "./claimed-roles.ts";
import { identityOf } from "./claims.ts";
import { keysOf } from "./issuer-keys.ts";
import { refusal } from "./read-claim.ts";
import { isRunToken } from "./run-token.ts";

export const ALGORITHMS =
  "RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 ES512 EdDSA Ed25519".split(" ");
const SHARED_SECRET_ALGORITHMS = ["HS256", "HS384", "HS512"];
/** For `nbf` alone: `identityOf` holds `exp` to the millisecond. */
const CLOCK_SKEW_SECONDS = 5;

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
  const issuer = claimedIssuer(settingsOf(env).issuers, token);
  await jwtVerify(token, keysOf(issuer), {
    algorithms: ALGORITHMS,
    issuer: issuer.issuer,
    clockTolerance: CLOCK_SKEW_SECONDS,
  }).catch((error: unknown) => {
    throw error instanceof CountersignError ? error : refusal(explain(error));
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

/** Not jose's reading, in which two 64-bit ids can round to the same number. */
function claimsIn(token: string): JsonObject {
  const text = new TextDecoder().decode(base64url.decode(token.split(".")[1] ?? ""));
  return parseJson(text, "the token", "quote") as JsonObject;
}

/** Reads the unverified token, only to choose whose keys must have signed it. */
function claimedIssuer(issuers: Issuer[], token: string): Issuer {
  const { alg, iss } = peek(token);
  if (SHARED_SECRET_ALGORITHMS.includes(alg ?? "")) {
    throw refusal(
      isRunToken(token)
        ? "this is a run token, which can ask but never act for a person; this route takes the user's JWT"
        : `the token is signed with ${alg}, a shared secret that lets whoever verifies tokens forge them; switch the issuer to asymmetric keys such as RS256 or ES256`,
    );
  }
  if (!ALGORITHMS.includes(alg ?? "")) {
    throw refusal(`the token needs an asymmetric signature algorithm: ${ALGORITHMS.join(", ")}`);
  }
  if (iss === undefined) throw refusal(`the token has no "iss" claim`);
  const issuer = issuers.find((entry) => entry.issuer === iss);
  if (issuer) return issuer;
  throw refusal(
    `the token's "iss" claim is no issuer in AUTH_ISSUERS; it must match exactly, a trailing slash included`,
  );
}

function peek(token: string): { alg: string | undefined; iss: unknown } {
  try {
    return { alg: decodeProtectedHeader(token).alg, iss: decodeJwt(token).iss };
  } catch {
    throw refusal("the token is not a JWT");
  }
}

function explain(error: unknown): string {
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
