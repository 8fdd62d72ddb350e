import { createLocalJWKSet, errors, type JWTVerifyGetKey } from "jose";
import { formatPath, type Path } from "../../../core/bundle/document/problem.ts";
import type { Bundle } from "../../../core/policy/spec.ts";
import { WORKER_TO_WORKER } from "../../../core/protocol/cloudflare.ts";
import { type DiagnosticResult, resultsOf } from "../../../core/protocol/diagnostics.ts";
import { toErrorBody } from "../../../core/protocol/errors.ts";
import { discoverKeysUrl, fetchKeys } from "../../auth/issuer-keys.ts";
import { ALGORITHMS } from "../../auth/tokens.ts";
import { cloudflareCodeOf, sendRequest } from "../../outbound.ts";
import { type Issuer, issuersSchema } from "../../settings/issuers.ts";
import { type Env, serviceBinding } from "../../settings/settings.ts";

const ISSUERS = resultsOf("issuers");
const BACKENDS = resultsOf("backends");

const PROBE_TIMEOUT_MS = 5000;
/** A Worker queues a seventh request, whose time would run out while it waits. */
const AT_ONCE = 6;
const MAX_PROBES = 36;

/** Runs checks that use the network, a few at a time, each with its own time limit. */
export async function probeEach<T>(
  check: string,
  targets: T[],
  probe: (target: T, signal: AbortSignal) => Promise<DiagnosticResult>,
): Promise<DiagnosticResult[]> {
  const results: DiagnosticResult[] = [];
  for (let start = 0; start < Math.min(targets.length, MAX_PROBES); start += AT_ONCE) {
    const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
    const batch = targets.slice(start, start + AT_ONCE);
    results.push(...(await Promise.all(batch.map((target) => probe(target, signal)))));
  }
  if (targets.length > MAX_PROBES) {
    const message = `only the first ${MAX_PROBES} of ${targets.length} were tried`;
    results.push(resultsOf(check).skipped(message));
  }
  return results;
}

/** Fetches keys as a sign-in would, but past the cache, which could hide an outage. */
export async function checkIssuers(env: Env): Promise<DiagnosticResult[]> {
  const issuers = issuersSchema.safeParse(env.AUTH_ISSUERS).data;
  if (!issuers) return [ISSUERS.skipped("they need a valid AUTH_ISSUERS")];
  return [
    ...(await probeEach("issuers", issuers, checkIssuer)),
    ...issuers.flatMap(checkSeparator),
  ];
}

function checkSeparator({ issuer, rolesClaim, rolesSeparator }: Issuer): DiagnosticResult[] {
  if (!rolesClaim || rolesSeparator !== undefined) return [];
  const message = `${issuer} has no rolesSeparator, so "${rolesClaim}": "Helpdesk admin" can give the role admin`;
  const repair =
    'in AUTH_ISSUERS, set rolesSeparator to null, or to " " if the claim is a space-separated list';
  return [ISSUERS.warning(message, repair)];
}

async function checkIssuer(issuer: Issuer, signal: AbortSignal): Promise<DiagnosticResult> {
  try {
    const keys = issuer.jwks
      ? createLocalJWKSet(issuer.jwks)
      : await fetchKeys(issuer, issuer.jwksUrl ?? (await discoverKeysUrl(issuer, signal)), signal);
    const usable = await Promise.all(ALGORITHMS.map((alg) => hasKeyFor(keys, alg)));
    if (usable.includes(true)) {
      return ISSUERS.ok(`${issuer.issuer} has keys that can verify tokens`);
    }
    const repair = "have the provider sign with an asymmetric key, such as RS256 or ES256";
    return ISSUERS.failed(`${issuer.issuer} has no public key that can verify a token`, repair);
  } catch (error) {
    const repair =
      "in AUTH_ISSUERS, spell issuer as your tokens spell iss, or give jwksUrl or jwks";
    return ISSUERS.failed(toErrorBody(error).message, repair);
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

/** An address that the gateway calls, and where the bundle gives it. */
interface Endpoint {
  path: Path;
  url: string;
  service?: string;
}

function endpointsOf({ agents = {}, webhook }: Bundle): Endpoint[] {
  const ofAgents = Object.entries(agents).flatMap(([name, { backend, mcp = [] }]) => [
    ...(backend ? [{ ...backend, path: ["agents", name, "backend"] }] : []),
    ...mcp.map((upstream, index) => ({ ...upstream, path: ["agents", name, "mcp", index] })),
  ]);
  return webhook ? [...ofAgents, { path: ["webhook"], url: webhook.url }] : ofAgents;
}

export function checkBackends(env: Env, bundle: Bundle): Promise<DiagnosticResult[]> {
  return probeEach("backends", endpointsOf(bundle), (endpoint, signal) =>
    checkEndpoint(env, endpoint, signal).catch((error: unknown) =>
      BACKENDS.failed(
        `${formatPath([...endpoint.path, "service"])}: ${toErrorBody(error).message}`,
        "bind it, and deploy again",
      ),
    ),
  );
}

/** OPTIONS with no token, secret or body starts no turn. A refusal still proves a server. */
async function checkEndpoint(
  env: Env,
  { path, url, service }: Endpoint,
  signal: AbortSignal,
): Promise<DiagnosticResult> {
  // The host alone: a webhook's path or query is often its credential.
  const what = `${formatPath([...path, "url"])} (${new URL(url).host})`;
  const failed = (cause: string, repair: string): DiagnosticResult =>
    BACKENDS.failed(`${what} ${cause}`, repair);

  const binding = serviceBinding(env, service);
  const response = await sendRequest(url, { method: "OPTIONS", signal }, binding).catch(
    () => undefined,
  );
  if (!response) {
    return failed(
      signal.aborted ? `did not answer in ${PROBE_TIMEOUT_MS / 1000} s` : "could not be reached",
      "start the server, or correct the url and publish; a deployed Worker needs a public address",
    );
  }
  const { status } = response;
  const code = await cloudflareCodeOf(response);
  if (code === WORKER_TO_WORKER) {
    const repair =
      path[0] === "agents"
        ? `bind it under [[services]] in wrangler.toml, and name the binding as ${formatPath([...path, "service"])}`
        : "give that Worker a custom domain";
    return failed(`is a Worker that this one may not fetch (Cloudflare's error ${code})`, repair);
  }
  if (code !== undefined || response.headers.get("cf-mitigated") === "challenge") {
    const cause = `was answered by Cloudflare in its place, with ${code ? `error ${code}` : "a challenge"}`;
    return failed(cause, "check that zone's DNS records and security rules");
  }
  if (status >= 300 && status < 400) {
    const cause = `answered ${status}, and redirects are not followed`;
    return failed(cause, "put the final address in the bundle, and publish");
  }
  // 501 only says that the server does not know OPTIONS.
  if (status >= 500 && status !== 501) {
    return failed(`answered ${status}`, "read the logs of that server, and of any proxy before it");
  }
  return BACKENDS.ok(`${what} is reachable: OPTIONS got ${status}`);
}
