import { createLocalJWKSet, type JWTVerifyGetKey } from "jose";
import * as z from "zod";
import { CountersignError } from "../../core/protocol/errors.ts";
import { sendRequest } from "../outbound.ts";
import { type Issuer, isKeyUrl } from "../settings/issuers.ts";

const discoverySchema = z.object({ issuer: z.string(), jwks_uri: z.string() });
const keySetSchema = z.object({ keys: z.array(z.looseObject({})) });

/** Finds where an issuer keeps its keys, by OpenID Connect Discovery 1.0. */
export async function discoverKeysUrl({ issuer }: Issuer, signal: AbortSignal): Promise<string> {
  const url = `${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`;
  const what = `the discovery document of ${issuer}`;
  const document = await fetchDocument(url, discoverySchema, what, signal);
  if (document.issuer !== issuer) {
    throw new CountersignError(
      "capability_unavailable",
      `${what} names another issuer; in AUTH_ISSUERS, spell the issuer exactly as it does, or set jwksUrl`,
    );
  }
  if (!isKeyUrl(document.jwks_uri)) {
    throw new CountersignError(
      "capability_unavailable",
      `${what} has a jwks_uri that is not https; set jwksUrl or jwks in AUTH_ISSUERS`,
    );
  }
  return document.jwks_uri;
}

export async function fetchKeys(
  { issuer }: Issuer,
  url: string,
  signal: AbortSignal,
): Promise<JWTVerifyGetKey> {
  return createLocalJWKSet(await fetchDocument(url, keySetSchema, `the keys of ${issuer}`, signal));
}

async function fetchDocument<T>(
  url: string,
  schema: z.ZodType<T>,
  what: string,
  signal: AbortSignal,
): Promise<T> {
  const failure = (cause: string): CountersignError =>
    new CountersignError(
      "unavailable",
      `could not fetch ${what}: ${signal.aborted ? "it did not answer in time" : cause}; try again, or check AUTH_ISSUERS`,
    );
  const request = { signal, headers: { Accept: "application/json" } };
  const response = await sendRequest(url, request).catch(() => {
    throw failure("it is unreachable");
  });
  if (response.status !== 200) {
    await response.body?.cancel();
    throw failure(`it answered ${response.status}`);
  }
  try {
    return schema.parse(await response.json());
  } catch {
    throw failure("its answer is not that document");
  }
}
