import type { Approvers, Obligation } from "../protocol/decision.ts";
import {
  LazyCondition,
  type Parser,
  PRINCIPALS_VARIABLES,
  variablesFor,
} from "./lazy-condition.ts";
import {
  BUILT_IN_ACTIONS,
  type ObligationSpec,
  type PermissionSpec,
  type RestrictionSpec,
} from "./spec.ts";

/** What a rule applies to. */
export interface RuleTarget {
  action: string | readonly string[];
  resourceType: string;
  ids: readonly string[] | undefined;
  when: LazyCondition | undefined;
}

export interface Permission extends RuleTarget {
  role: string;
}

export interface Restriction extends RuleTarget {
  id: string;
  deny: string | undefined;
  asks: boolean;
  obligations: readonly KeyedObligation[];
}

export interface KeyedObligation {
  /** Equal for two that say the same. In its order, approvals come before redactions. */
  key: string;
  obligation: Obligation;
  /** Names its approvers, for each call. */
  principals?: LazyCondition;
}

export function compilePermission(role: string, spec: PermissionSpec): Permission {
  const { action, resourceType, ids } = spec;
  return { action, resourceType, ids, when: conditionOf(spec), role };
}

export function compileRestriction(spec: RestrictionSpec, parser?: Parser): Restriction {
  const { action, resourceType, ids, id, deny, obligations = [] } = spec;
  return {
    action,
    resourceType,
    ids,
    when: conditionOf(spec, parser),
    id,
    deny,
    asks: obligations.some(({ kind }) => kind === "requires-approval"),
    obligations: obligations.map((it) => keyed(it, parser)),
  };
}

function conditionOf(
  { when, resourceType }: PermissionSpec,
  parser?: Parser,
): LazyCondition | undefined {
  return when === undefined
    ? undefined
    : new LazyCondition(when, variablesFor(resourceType), parser);
}

/** Every decision shares the obligation, so it is frozen. */
function keyed(written: ObligationSpec, parser?: Parser): KeyedObligation {
  const obligation = Object.freeze(normalized(written));
  const rank = obligation.kind === "redact" ? 2 : Number(obligation.approvers !== undefined);
  const key = rank + JSON.stringify(obligation);
  const source = written.kind === "redact" ? undefined : written.approvers?.principals;
  if (source === undefined) return { key, obligation };
  const principals = new LazyCondition(source, PRINCIPALS_VARIABLES, parser);
  return { key: key + source, obligation, principals };
}

function normalized(obligation: ObligationSpec): Obligation {
  const { kind } = obligation;
  if (kind === "redact") return { kind, fields: frozenSet(obligation.fields) };
  if (!obligation.approvers) return { kind };
  const { roles = [], count, escalate, remindEvery } = obligation.approvers;
  const steps = escalate?.map((step) => Object.freeze({ ...step, roles: frozenSet(step.roles) }));
  const approvers = {
    roles: frozenSet(roles),
    ...(count && { count }),
    ...(steps && { escalate: Object.freeze(steps) as Approvers["escalate"] }),
    ...(remindEvery && { remindEvery }),
  };
  return { kind, approvers: Object.freeze(approvers) };
}

function frozenSet(names: readonly string[]): string[] {
  return Object.freeze([...new Set(names)].sort()) as string[];
}

type Rule = Permission | Restriction;

/** The rules for one action on one resource type. */
interface IndexBucket<R> {
  all: readonly R[];
  /** Those that list no ids. */
  general: R[];
  byId: Map<string, R[]>;
}

interface TypeEntry<R> {
  rules: readonly R[];
  /** Has a key for each known action. Callers choose the action, so no other is ever added. */
  buckets: Map<string, IndexBucket<R> | null>;
}

const NONE: readonly never[] = [];

/** Finds rules in constant time. It compiles and files them on first use, since a cold start waits. */
export class RuleIndex<R extends Rule = Restriction> {
  readonly #compile: () => readonly R[];
  #types: Map<string, TypeEntry<R>> | undefined;

  constructor(compile: () => readonly R[]) {
    this.#compile = compile;
  }

  /** The rules for an action, whichever resources they list. */
  all(type: string, action: string): readonly R[] {
    return this.#find(type, action)?.all ?? NONE;
  }

  /** Those that bear on one resource. */
  on(type: string, action: string, id: string | undefined): readonly R[] {
    const bucket = this.#find(type, action);
    if (!bucket) return NONE;
    const { all, general, byId } = bucket;
    // A resource without an id might be any of those listed: restrictions hold, grants do not.
    if (id === undefined) return all.filter((rule) => !rule.ids || !("role" in rule));
    const listed = byId.get(id);
    return listed && general.length > 0 ? [...listed, ...general] : (listed ?? general);
  }

  #find(type: string, action: string): IndexBucket<R> | undefined {
    this.#types ??= typesOf(this.#compile());
    const entry = this.#types.get(type);
    return entry && (bucketOf(entry, action) ?? bucketOf(entry, "*"));
  }
}

function typesOf<R extends Rule>(all: readonly R[]): Map<string, TypeEntry<R>> {
  const types = new Map<string, TypeEntry<R>>();
  for (const [type, rules] of Map.groupBy(all, (rule) => rule.resourceType)) {
    const actions = BUILT_IN_ACTIONS.get(type) ?? rules.flatMap((rule) => rule.action);
    types.set(type, { rules, buckets: new Map(actions.map((action) => [action, null])) });
  }
  return types;
}

function bucketOf<R extends Rule>(
  { rules, buckets }: TypeEntry<R>,
  action: string,
): IndexBucket<R> | undefined {
  const known = buckets.get(action);
  if (known !== null) return known;
  const all = rules.filter((rule) => covers(rule.action, action));
  const bucket: IndexBucket<R> = { all, general: all.filter(({ ids }) => !ids), byId: new Map() };
  for (const rule of all) {
    for (const id of new Set(rule.ids)) {
      const listed = bucket.byId.get(id);
      if (listed) listed.push(rule);
      else bucket.byId.set(id, [rule]);
    }
  }
  buckets.set(action, bucket);
  return bucket;
}

function covers(listed: Rule["action"], action: string): boolean {
  if (typeof listed === "string") return listed === action || listed === "*";
  return listed.includes(action) || listed.includes("*");
}
