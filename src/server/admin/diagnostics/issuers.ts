import { createLocalJWKSet, errors, type JWTVerifyGetKey } from "jose";
import type { Finding } from "../../../core/protocol/diagnostics.ts";
import { toErrorBody } from "../../../core/protocol/errors.ts";
import { discoverKeysUrl, fetchKeys } from "../../auth/fetch-keys.ts";
import { ALGORITHMS } from "../../auth/user-token.ts";
import type { Env } from "../../settings/env.ts";
import { type Issuer, issuersSchema } from "../../settings/issuers.ts";
import { probeEach } from "./probe.ts";

const check = "issuers";

/** Fetches keys as a sign-in would, but past the cache, which could hide an outage. */
export async function checkIssuers(env: Env): Promise<Finding[]> {
  const issuers = issuersSchema.safeParse(env.AUTH_ISSUERS).data;
  if (!issuers) return [{ check, status: "skipped", message: "they need a valid AUTH_ISSUERS" }];
  return [...(await probeEach(check, issuers, checkIssuer)), ...issuers.flatMap(checkSeparator)];
}

function checkSeparator({ issuer, rolesClaim, rolesSeparator }: Issuer): Finding[] {
  if (!rolesClaim || rolesSeparator !== undefined) return [];
  return [
    {
      check,
      status: "warning",
      message: `${issuer} has no rolesSeparator, so "${rolesClaim}": "Helpdesk admin" can give the role admin`,
      repair:
        'in AUTH_ISSUERS, set rolesSeparator to null, or to " " if the claim is a space-separated list',
    },
  ];
}

async function checkIssuer(issuer: Issuer, signal: AbortSignal): Promise<Finding> {
  try {
    const keys = issuer.jwks
      ? createLocalJWKSet(issuer.jwks)
      : await fetchKeys(issuer, issuer.jwksUrl ?? (await discoverKeysUrl(issuer, signal)), signal);
    const usable = await Promise.all(ALGORITHMS.map((alg) => hasKeyFor(keys, alg)));
    if (usable.includes(true)) {
      return { check, status: "ok", message: `${issuer.issuer} has keys that can verify tokens` };
    }
    return {
      check,
      status: "failed",
      message: `${issuer.issuer} has no public key that can verify a token`,
      repair: "have the provider sign with an asymmetric key, such as RS256 or ES256",
    };
  } catch (error) {
    return {
      check,
      status: "failed",
      message: toErrorBody(error).message,
      repair: "in AUTH_ISSUERS, spell issuer as your tokens spell iss, or give jwksUrl or jwks",
    };
  }
}

async function hasKeyFor(keys: JWTVerifyGetKey, alg: string): Promise<boolean> {
  try {
    await keys({ alg }, { payload: "", signature: "" });
    return true;
  } catch (error) {
    return error instanceof errors.JWKSMultipleMatchingKeys;
  }
}
