import { loadTenantRules } from "../../core/bundle/revalidate.ts";
import { fromStoredForm } from "../../core/bundle/stored.ts";
import {
  type CompiledBundle,
  compileBundle,
  type PolicyContext,
  policyOf,
  rolesOf,
} from "../../core/policy/compile.ts";
import type { RuleIndex } from "../../core/policy/rules.ts";
import type { Bundle } from "../../core/policy/spec.ts";
import { BoundedCache } from "../../core/protocol/bounded-cache.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { TIMING } from "../../core/protocol/limits.ts";
import type { Env } from "../settings/settings.ts";
import {
  BUNDLE,
  type Head,
  type Revision,
  readDocument,
  readHead,
  readPolicyUnlessKnown,
  type Subject,
} from "./documents.ts";
import { type Membership, memberSubject } from "./memberships.ts";
import { SharedLoads } from "./query.ts";

export interface CheckedHead extends Head {
  /** Counted from before the query, since a change may land while its answer is on the way. */
  usableUntil: number;
}

export interface LoadedBundle {
  /** Of the change that published it. */
  id: string;
  source: Bundle;
  compiled: CompiledBundle;
}

/** What is stored for one principal's decisions, all as of one version. */
export interface PolicyParts {
  version: number;
  compiled: CompiledBundle;
  restrictions: RuleIndex | undefined;
  membership: Membership;
}

interface TenantEntry {
  /** The id of the newest change to anything when this was last confirmed. */
  asOf: string;
  policy:
    | { id: string; json: string; bundleId: string; rules: RuleIndex; nodes: number }
    | undefined;
}

/** In characters of stored JSON, with a flat charge for each entry. */
const MEMBERSHIPS = { budget: 4_000_000, entry: 400 };
/** Estimates, in bytes. A node of a condition is kept parsed, and compiled for calls and for discovery. */
const TENANTS = { budget: 32_000_000, entry: 1000, character: 6, node: 300 };
const NO_MEMBERSHIP: Membership = { roles: [] };

const caches = new WeakMap<D1Database, PolicyCache>();

/** What this isolate knows of one database. Only the head can go stale: versions never change. */
export class PolicyCache {
  readonly #db: D1Database;
  readonly #loads = new SharedLoads();
  #head: CheckedHead | undefined;
  /** Head queries are numbered, so that a slow answer cannot replace newer knowledge. */
  #lastAsked = 0;
  #lastSettled = 0;
  #bundle: LoadedBundle | undefined;
  readonly #memberships = new BoundedCache<{ asOf: string; value: Membership }>(MEMBERSHIPS.budget);
  readonly #tenants = new BoundedCache<TenantEntry>(TENANTS.budget);

  static of(db: D1Database): PolicyCache {
    const cache = caches.get(db) ?? new PolicyCache(db);
    caches.set(db, cache);
    return cache;
  }

  private constructor(db: D1Database) {
    this.#db = db;
  }

  /** The head, if it may still be used without asking D1. */
  knownHead(): CheckedHead | undefined {
    return this.#head && Date.now() < this.#head.usableUntil ? this.#head : undefined;
  }

  /** The parts, if all are cached and may still be used without asking D1. */
  knownParts(tenantId: string, member: Subject): PolicyParts | undefined {
    const head = this.knownHead();
    if (!head || !this.#bundle || this.#bundle.id !== head.bundle?.id) return undefined;
    const { id, version } = head.latest;
    const tenant = this.#tenants.get(tenantId);
    const membership = this.#memberships.get(memberKey(member));
    if (tenant?.asOf !== id || membership?.asOf !== id) return undefined;
    const { compiled } = this.#bundle;
    return { version, compiled, restrictions: tenant.policy?.rules, membership: membership.value };
  }

  head(): Promise<CheckedHead> {
    return this.#loads.get(
      "head",
      () => this.knownHead(),
      () => this.freshHead(),
    );
  }

  async freshHead(): Promise<CheckedHead> {
    const asked = ++this.#lastAsked;
    const usableUntil = Date.now() + TIMING.policyMaxAgeMs;
    const head = { ...(await readHead(this.#db)), usableUntil };
    if (asked > this.#lastSettled) {
      this.#lastSettled = asked;
      this.#head = head;
    }
    return head;
  }

  /** Call it after a change, so that this isolate sees it at once. */
  forgetHead(): void {
    this.#head = undefined;
    this.#lastSettled = this.#lastAsked;
  }

  async bundle(head: Head): Promise<LoadedBundle> {
    if (!head.bundle) {
      throw new CountersignError(
        "capability_unavailable",
        "no bundle has been published; send countersign.yaml to PUT /v1/admin/bundle with ADMIN_TOKEN",
      );
    }
    const { id, version } = head.bundle;
    const cached = (): LoadedBundle | undefined =>
      this.#bundle?.id === id ? this.#bundle : undefined;
    return this.#loads.get(id, cached, async () => {
      const stored = await readDocument(this.#db, BUNDLE, "json", version);
      if (!stored)
        throw new CountersignError(
          "unavailable",
          `the database DB has lost version ${version} of the bundle`,
        );
      const known = cached();
      if (known) return known;
      const source = fromStoredForm<Bundle>(stored.content);
      this.#bundle = { id, source, compiled: compileBundle(source) };
      return this.#bundle;
    });
  }

  /** Any change costs one lookup. Only a new policy is read, and only it or a new bundle compiled. */
  async tenantRestrictions(tenantId: string, head: Head): Promise<RuleIndex | undefined> {
    const { id: asOf, version } = head.latest;
    const cached = (): TenantEntry | undefined => {
      const entry = this.#tenants.get(tenantId);
      return entry?.asOf === asOf ? entry : undefined;
    };
    const entry = await this.#loads.get(JSON.stringify([tenantId]), cached, async () => {
      const known = this.#tenants.get(tenantId)?.policy;
      const stored = await readPolicyUnlessKnown(this.#db, tenantId, version, known?.id);
      let policy = stored?.id === known?.id ? known : undefined;
      if (stored && policy?.bundleId !== head.bundle?.id) {
        const { id, json } = policy ?? stored;
        const bundle = await this.bundle(head);
        const loaded = await loadTenantRules(fromStoredForm(json), bundle.source, () =>
          scheduler.wait(1),
        );
        policy = { id, json, bundleId: bundle.id, ...loaded };
      }
      const size =
        TENANTS.entry +
        (tenantId.length + (policy?.json.length ?? 0)) * TENANTS.character +
        (policy?.nodes ?? 0) * TENANTS.node;
      this.#tenants.set(tenantId, { asOf, policy }, size);
      return { asOf, policy };
    });
    return entry.policy?.rules;
  }

  membership(member: Subject, asOf: Revision): Promise<Membership> {
    const key = memberKey(member);
    const cached = (): Membership | undefined => {
      const entry = this.#memberships.get(key);
      return entry?.asOf === asOf.id ? entry.value : undefined;
    };
    return this.#loads.get(key, cached, async () => {
      const stored = await readDocument(this.#db, member, "json", asOf.version);
      const value: Membership = stored ? JSON.parse(stored.content) : NO_MEMBERSHIP;
      const size = MEMBERSHIPS.entry + key.length + (stored?.content.length ?? 0);
      this.#memberships.set(key, { asOf: asOf.id, value }, size);
      return value;
    });
  }
}

function memberKey({ tenantId, id }: Subject): string {
  return JSON.stringify([tenantId, id]);
}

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
