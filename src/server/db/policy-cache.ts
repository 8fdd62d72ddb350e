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
import { type Membership, rolesAt } from "../../core/protocol/membership.ts";
import type { ActivePause } from "../../core/protocol/pauses.ts";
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
import { keySubject, type StoredKey } from "./keys.ts";
import { memberSubject } from "./memberships.ts";
import { readPauses } from "./pauses.ts";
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
  pauses: readonly ActivePause[];
  membership: Membership;
  isRevoked: boolean;
}

interface TenantEntry {
  /** The id of the newest change to anything when this was last confirmed. */
  asOf: string;
  pauses: readonly ActivePause[];
  policy:
    | { id: string; json: string; bundleId: string; rules: RuleIndex; nodes: number }
    | undefined;
}

/** In characters of stored JSON, with a flat charge for each entry. */
const DOCUMENTS = { budget: 4_000_000, entry: 400 };
/** Estimates, in bytes. A node of a condition is kept parsed, and compiled for calls and for discovery. */
const TENANTS = { budget: 32_000_000, entry: 1000, character: 6, node: 300 };
const NO_MEMBERSHIP: Membership = { roles: [] };

/** A small document as of one change. Its value is undefined if there was none. */
type Documents<T> = BoundedCache<{ asOf: string; value: T | undefined }>;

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
  readonly #memberships: Documents<Membership> = new BoundedCache(DOCUMENTS.budget);
  /** Apart from the memberships, since a stranger can ask for any key. */
  readonly #keys: Documents<StoredKey> = new BoundedCache(DOCUMENTS.budget);
  readonly #tenants = new BoundedCache<TenantEntry>(TENANTS.budget);

  static of(db: D1Database): PolicyCache {
    const cache = caches.get(db) ?? new PolicyCache(db);
    caches.set(db, cache);
    return cache;
  }

  private constructor(db: D1Database) {
    this.#db = db;
  }

  /** The head, if it may be used for `forMs` more without asking D1. */
  knownHead(forMs = 0): CheckedHead | undefined {
    return this.#head && Date.now() + forMs < this.#head.usableUntil ? this.#head : undefined;
  }

  /** The parts, if all are cached and may still be used without asking D1. */
  knownParts({ tenantId, principalId, keyId }: Identity): PolicyParts | undefined {
    const head = this.knownHead();
    if (!head || !this.#bundle || this.#bundle.id !== head.bundle?.id) return undefined;
    const { id, version } = head.latest;
    const tenant = this.#tenants.get(tenantId);
    const membership = this.#memberships.get(nameOf(memberSubject(tenantId, principalId)));
    const key = keyId ? this.#keys.get(nameOf(keySubject(tenantId, keyId))) : undefined;
    const isKnown = tenant?.asOf === id && membership?.asOf === id && (!keyId || key?.asOf === id);
    if (!isKnown) return undefined;
    return {
      version,
      compiled: this.#bundle.compiled,
      restrictions: tenant.policy?.rules,
      pauses: tenant.pauses,
      membership: membership.value ?? NO_MEMBERSHIP,
      isRevoked: keyId !== undefined && !key?.value,
    };
  }

  /** As last read, however long ago that was. */
  knownPauses(tenantId: string): readonly ActivePause[] {
    return this.#tenants.get(tenantId)?.pauses ?? [];
  }

  head(forMs = 0): Promise<CheckedHead> {
    return this.#loads.get(
      "head",
      () => this.knownHead(forMs),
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

  /** Any change costs two lookups. Only a new policy is read, and only it or a new bundle compiled. */
  async tenant(
    tenantId: string,
    head: Head,
  ): Promise<Pick<PolicyParts, "restrictions" | "pauses">> {
    const { id: asOf, version } = head.latest;
    const cached = (): TenantEntry | undefined => {
      const entry = this.#tenants.get(tenantId);
      return entry?.asOf === asOf ? entry : undefined;
    };
    const entry = await this.#loads.get(JSON.stringify([tenantId]), cached, async () => {
      const known = this.#tenants.get(tenantId)?.policy;
      const [stored, pauses] = await Promise.all([
        readPolicyUnlessKnown(this.#db, tenantId, version, known?.id),
        readPauses(this.#db, tenantId, version),
      ]);
      let policy = stored?.id === known?.id ? known : undefined;
      if (stored && policy?.bundleId !== head.bundle?.id) {
        const { id, json } = policy ?? stored;
        const bundle = await this.bundle(head);
        const loaded = await loadTenantRules(fromStoredForm(json), bundle.source, () =>
          scheduler.wait(1),
        );
        policy = { id, json, bundleId: bundle.id, ...loaded };
      }
      const length = tenantId.length + (policy?.json.length ?? 0) + JSON.stringify(pauses).length;
      const size = TENANTS.entry + length * TENANTS.character + (policy?.nodes ?? 0) * TENANTS.node;
      this.#tenants.set(tenantId, { asOf, pauses, policy }, size);
      return { asOf, pauses, policy };
    });
    return { restrictions: entry.policy?.rules, pauses: entry.pauses };
  }

  async membership(member: Subject, asOf: Revision): Promise<Membership> {
    return (await this.#document(this.#memberships, member, asOf)) ?? NO_MEMBERSHIP;
  }

  key(key: Subject, asOf: Revision): Promise<StoredKey | undefined> {
    return this.#document(this.#keys, key, asOf);
  }

  async #document<T>(
    cache: Documents<T>,
    subject: Subject,
    asOf: Revision,
  ): Promise<T | undefined> {
    const name = nameOf(subject);
    const cached = (): { value: T | undefined } | undefined => {
      const entry = cache.get(name);
      return entry?.asOf === asOf.id ? entry : undefined;
    };
    const { value } = await this.#loads.get(name, cached, async () => {
      const stored = await readDocument(this.#db, subject, "json", asOf.version);
      const entry = { asOf: asOf.id, value: stored && JSON.parse(stored.content) };
      cache.set(name, entry, DOCUMENTS.entry + name.length + (stored?.content.length ?? 0));
      return entry;
    });
    return value;
  }
}

function nameOf({ type, tenantId, id }: Subject): string {
  return JSON.stringify([type, tenantId, id]);
}

/** Never older than five seconds: past that, D1 answers or this throws. `fresh` always asks D1. */
export async function loadPolicyContext(
  env: Env,
  identity: Identity,
  options: { fresh?: boolean } = {},
): Promise<PolicyContext> {
  const cached = options.fresh ? undefined : cachedPolicyContext(env, identity);
  if (cached) return cached;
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
  const parts = PolicyCache.of(env.DB).knownParts(identity);
  return parts && assemble(identity, parts);
}

/** For work that is done on nobody's behalf. */
export async function loadCurrentBundle(env: Env): Promise<LoadedBundle> {
  const cache = PolicyCache.of(env.DB);
  return cache.bundle(await cache.head());
}

export async function currentBundle(env: Env): Promise<CompiledBundle> {
  return (await loadCurrentBundle(env)).compiled;
}

async function load(cache: PolicyCache, head: Head, identity: Identity): Promise<PolicyParts> {
  const { principalId, tenantId, keyId } = identity;
  const [{ compiled }, tenant, membership, key] = await Promise.all([
    cache.bundle(head),
    cache.tenant(tenantId, head),
    cache.membership(memberSubject(tenantId, principalId), head.latest),
    keyId && cache.key(keySubject(tenantId, keyId), head.latest),
  ]);
  const isRevoked = keyId !== undefined && !key;
  return { version: head.latest.version, compiled, ...tenant, membership, isRevoked };
}

/** Made for each request. A kept one would keep its tenant's rules after the cache had dropped them. */
function assemble(identity: Identity, parts: PolicyParts): PolicyContext {
  const { principalId, tenantId, claimedRoles, claims } = identity;
  const { version, compiled, restrictions, pauses, membership, isRevoked } = parts;
  const roleIds = rolesOf(compiled, [...rolesAt(membership, Date.now()), ...claimedRoles]);
  const attributes = membership.attributes ?? {};
  const context = { principalId, tenantId, roleIds, attributes, claims };
  return { policy: policyOf(compiled, version, restrictions), context, pauses, isRevoked };
}
