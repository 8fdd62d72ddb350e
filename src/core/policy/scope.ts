import { requireWithinRequestBudget } from "../cel/budget.ts";
import {
  allOf,
  anyOf,
  decidedIn,
  HOLDS,
  isAmong,
  keyOf,
  NEVER,
  type Split,
} from "../cel/filter/index.ts";
import { timestampOf } from "../cel/index.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { Filter, PermissionScope } from "../protocol/scope.ts";
import { nearestName } from "../protocol/text.ts";
import { type Policy, principalOf, type ResourceType } from "./compile.ts";
import type { ExecutionContext } from "./port.ts";
import type { Restriction, RuleTarget } from "./rules.ts";
import { BUILT_IN_ACTIONS } from "./spec.ts";

export interface ScopeQuery {
  resourceType: string;
  /** Default: `read`. */
  action?: string;
  /** In milliseconds since the epoch. */
  now: number;
  /** The agent that is acting. Its own restrictions apply. */
  agent?: string;
}

/** A filter that a rule sets on the rows that it lists, or on all if it lists none. */
interface RowFilter {
  ids: readonly string[] | undefined;
  filter: Filter;
}

type SplitRestriction = Restriction & { split: Split };

/**
 * Pure. A row passes exactly when `decide` allows it with no approval obligation.
 * Throws if its conditions together take too many steps.
 */
export function scopeOf(
  policy: Policy,
  context: ExecutionContext,
  request: ScopeQuery,
): PermissionScope {
  return requireWithinRequestBudget(() => buildScope(policy, context, request));
}

function buildScope(
  policy: Policy,
  context: ExecutionContext,
  request: ScopeQuery,
): PermissionScope {
  const { resourceType, action = "read", agent } = request;
  const { fields, columns } = declaredType(policy, resourceType);
  const principal = principalOf(policy, context);
  const variables = { principal, now: timestampOf(request.now) };
  const splitOf = ({ when }: RuleTarget): Split => when?.split(variables, fields) ?? HOLDS;

  const actor = agent === undefined ? undefined : policy.bundle.agents.get(agent);
  // As in `decide`, an agent that the bundle lacks is granted nothing.
  const roles = actor || agent === undefined ? principal.roles : [];
  const permissions = roles.flatMap(
    (role) => policy.bundle.permissions.get(role)?.all(resourceType, action) ?? [],
  );
  const grants = permissions.map((rule) => ({ ids: rule.ids, filter: splitOf(rule).whenTrue }));
  const restrictions = [policy.bundle.restrictions, policy.tenantRestrictions, actor?.restrictions]
    .flatMap((index) => index?.all(resourceType, action) ?? [])
    .map((rule) => ({ ...rule, split: splitOf(rule) }));

  const granted = anyOf(byIds(grants, (ids, filter) => allOf([ids.whenTrue, filter])));
  const cleared = byIds(restrictions.map(clearanceOf), (ids, it) => anyOf([ids.whenFalse, it]));
  const filter = allOf([granted, ...cleared]);
  return {
    resourceType,
    tenantId: context.tenantId,
    roleIds: [...principal.roles],
    filter,
    redactions: filter === NEVER ? [] : redactionsOf(restrictions),
    fields: Object.fromEntries(
      [...fields].map(([name, type]) => [name, { type, column: columns.get(name) ?? name }]),
    ),
    tenantColumn: columns.get("tenantId") ?? "tenant_id",
    policyVersion: policy.version,
  };
}

function declaredType({ bundle }: Policy, name: string): ResourceType {
  const type = bundle.resourceTypes.get(name);
  if (type) return type;
  const nearest = nearestName(name, bundle.resourceTypes.keys());
  const problem = BUILT_IN_ACTIONS.has(name)
    ? `"${name}" is built in and has no rows`
    : `no resource type "${name}"`;
  const hint = nearest ? `did you mean "${nearest}"?` : "a scope needs a type from resourceTypes";
  throw new CountersignError("invalid_input", `${problem}; ${hint}`);
}

/** What a row needs to get past a restriction. One that only redacts must merely not fail. */
function clearanceOf({ ids, deny, asks, split }: SplitRestriction): RowFilter {
  return { ids, filter: deny !== undefined || asks ? split.whenFalse : decidedIn(split) };
}

/** Clauses with equal filters share one test of `id`, so a rule for each row still gives one list. */
function byIds(
  clauses: readonly RowFilter[],
  narrow: (listed: Split, filter: Filter) => Filter,
): Filter[] {
  return [...Map.groupBy(clauses, ({ filter }) => keyOf(filter)).values()].map((group) => {
    const filter = group[0]?.filter ?? NEVER;
    if (group.some(({ ids }) => !ids)) return filter;
    const listed = group.flatMap(({ ids = [] }) => ids);
    return narrow(isAmong({ name: "id", type: "string" }, listed), filter);
  });
}

function redactionsOf(restrictions: readonly SplitRestriction[]): PermissionScope["redactions"] {
  const clauses = restrictions.flatMap(({ ids, split, obligations }) =>
    obligations
      .filter(({ obligation }) => obligation.kind === "redact")
      .map((redaction) => ({ ...redaction, ids, filter: split.whenTrue })),
  );
  // A row without an id might be any of those listed.
  const narrow = (listed: Split, filter: Filter): Filter =>
    allOf([anyOf([listed.whenTrue, { op: "absent", field: "id" }]), filter]);
  return [...Map.groupBy(clauses, ({ key }) => key)]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([, group]) => {
      const obligation = group[0]?.obligation;
      const filter = anyOf(byIds(group, narrow));
      if (obligation?.kind !== "redact" || filter === NEVER) return [];
      return { fields: [...obligation.fields], filter };
    });
}
