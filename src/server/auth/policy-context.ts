import { type CompiledBundle, policyOf, rolesOf } from "../../core/policy/compile.ts";
import type { PolicyContext } from "../../core/policy/context.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import type { Head } from "../db/documents.ts";
import { memberSubject } from "../db/memberships.ts";
import { PolicyCache, type PolicyParts } from "../db/policy-cache.ts";
import type { Env } from "../settings/env.ts";

/** Never older than five seconds: past that, D1 answers or this throws. `fresh` always asks D1. */
export async function loadPolicyContext(
  env: Env,
  identity: Identity,
  options: { fresh?: boolean } = {},
): Promise<PolicyContext> {
  const cache = PolicyCache.of(env.DB);
  // Loading a large bundle can outlast the head that named it. The second round finds it cached.
  for (let round = 0; round < 2; round++) {
    const head = await (options.fresh ? cache.freshHead() : cache.head());
    const policyContext = assemble(identity, await load(cache, head, identity));
    if (Date.now() < head.usableUntil) return policyContext;
  }
  throw new CountersignError(
    "unavailable",
    "the database DB is too slow to confirm the policy; try again",
  );
}

/** The same, if it needs no waiting for. */
export function cachedPolicyContext(env: Env, identity: Identity): PolicyContext | undefined {
  const { tenantId, principalId } = identity;
  const parts = PolicyCache.of(env.DB).knownParts(tenantId, memberSubject(tenantId, principalId));
  return parts && assemble(identity, parts);
}

/** For work that is done on nobody's behalf. */
export async function currentBundle(env: Env): Promise<CompiledBundle> {
  const cache = PolicyCache.of(env.DB);
  return (await cache.bundle(await cache.head())).compiled;
}

async function load(cache: PolicyCache, head: Head, identity: Identity): Promise<PolicyParts> {
  const { principalId, tenantId } = identity;
  const [{ compiled }, restrictions, membership] = await Promise.all([
    cache.bundle(head),
    cache.tenantRestrictions(tenantId, head),
    cache.membership(memberSubject(tenantId, principalId), head.latest),
  ]);
  return { version: head.latest.version, compiled, restrictions, membership };
}

/** Made for each request. A kept one would keep its tenant's rules after the cache had dropped them. */
function assemble(identity: Identity, parts: PolicyParts): PolicyContext {
  const { principalId, tenantId, claimedRoles, claims } = identity;
  const { version, compiled, restrictions, membership } = parts;
  const roleIds = rolesOf(compiled, [...membership.roles, ...claimedRoles]);
  const attributes = membership.attributes ?? {};
  const context = { principalId, tenantId, roleIds, attributes, claims };
  return { policy: policyOf(compiled, version, restrictions), context };
}
