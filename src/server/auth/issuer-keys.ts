import { createLocalJWKSet, errors, type JWTVerifyGetKey } from "jose";
import * as z from "zod";
import { CountersignError } from "../../core/protocol/errors.ts";
import { logFailure } from "../log.ts";
import { sendRequest } from "../outbound.ts";
import { type Issuer, isKeyUrl } from "../settings/issuers.ts";

/** How long a key that the issuer has withdrawn can still verify a token. */
const MAX_AGE_MS = 600_000;
/** The pause after a failed fetch, and after one that an unknown `kid` caused. */
const COOLDOWN_MS = 1000;
const TIMEOUT_MS = 5000;
const POLL_MS = 10;

const keysByIssuer = new WeakMap<Issuer, JWTVerifyGetKey>();

/** Finds the key for a token's header. Keys that cannot be fetched are a 503, never a 401. */
export function keysOf(issuer: Issuer): JWTVerifyGetKey {
  const keys =
    keysByIssuer.get(issuer) ??
    (issuer.jwks ? createLocalJWKSet(issuer.jwks) : new RemoteKeys(issuer).find);
  keysByIssuer.set(issuer, keys);
  return keys;
}

interface Fetched {
  find: JWTVerifyGetKey;
  expiresAt: number;
}

interface KeyFetch {
  deadline: number;
  outcome?: { fetched: Fetched } | { error: unknown };
}

/**
 * jose's own remote key set starts its cooldown only after a success, and on Workers fetches once
 * for each concurrent request. Either would let junk tokens hammer the issuer.
 */
class RemoteKeys {
  readonly #issuer: Issuer;
  #fetched: Fetched | undefined;
  #attempt: KeyFetch | undefined;
  #nextAttemptAt = 0;

  constructor(issuer: Issuer) {
    this.#issuer = issuer;
  }

  readonly find: JWTVerifyGetKey = async (header, token) => {
    const cached =
      this.#fetched && Date.now() < this.#fetched.expiresAt ? this.#fetched : undefined;
    try {
      if (cached) return await cached.find(header, token);
    } catch (error) {
      if (!(error instanceof errors.JWKSNoMatchingKey)) throw error;
    }
    const recent = Date.now() < this.#nextAttemptAt ? this.#attempt : undefined;
    const fetched = await this.#outcomeOf(recent ?? (await this.#fetch(cached)));
    return fetched.find(header, token);
  };

  async #fetch(cached: Fetched | undefined): Promise<KeyFetch> {
    const attempt: KeyFetch = { deadline: Date.now() + TIMEOUT_MS };
    this.#attempt = attempt;
    this.#nextAttemptAt = attempt.deadline;
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    try {
      const url = this.#issuer.jwksUrl ?? (await discoverKeysUrl(this.#issuer, signal));
      const find = await fetchKeys(this.#issuer, url, signal);
      this.#fetched = { find, expiresAt: Date.now() + MAX_AGE_MS };
      attempt.outcome = { fetched: this.#fetched };
      this.#nextAttemptAt = cached ? Date.now() + COOLDOWN_MS : 0;
    } catch (error) {
      logFailure("issuer_keys_failed", error);
      attempt.outcome = { error };
      this.#nextAttemptAt = Date.now() + COOLDOWN_MS;
    }
    return attempt;
  }

  /** Polls, since a promise of another request's never settles if that request is cancelled. */
  async #outcomeOf(attempt: KeyFetch): Promise<Fetched> {
    while (!attempt.outcome && Date.now() < attempt.deadline) await scheduler.wait(POLL_MS);
    if (!attempt.outcome) {
      const message = `the keys of ${this.#issuer.issuer} did not arrive in time; try again`;
      throw new CountersignError("unavailable", message);
    }
    if ("error" in attempt.outcome) throw attempt.outcome.error;
    return attempt.outcome.fetched;
  }
}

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
