import type { Obligation } from "../protocol/decision.ts";
import { LazyCondition, type Parser, variablesFor } from "./lazy-condition.ts";
import type { PermissionSpec, RestrictionSpec } from "./spec.ts";

/** What a rule applies to. */
export interface Target {
  action: string | readonly string[];
  resourceType: string;
  ids: readonly string[] | undefined;
  when: LazyCondition | undefined;
}

export interface Permission extends Target {
  role: string;
}

export interface Restriction extends Target {
  id: string;
  deny: string | undefined;
  asks: boolean;
  obligations: readonly KeyedObligation[];
}

export interface KeyedObligation {
  /** Equal for two that say the same. In its order, approvals come before redactions. */
  key: string;
  obligation: Obligation;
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
    obligations: obligations.map(keyed),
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
function keyed(written: Obligation): KeyedObligation {
  const obligation = Object.freeze(normalized(written));
  const rank = obligation.kind === "redact" ? 2 : Number(obligation.approvers !== undefined);
  return { key: rank + JSON.stringify(obligation), obligation };
}

function normalized(obligation: Obligation): Obligation {
  const { kind } = obligation;
  if (kind === "redact") return { kind, fields: frozenSet(obligation.fields) };
  if (!obligation.approvers) return { kind };
  const { roles, count } = obligation.approvers;
  return { kind, approvers: Object.freeze({ roles: frozenSet(roles), ...(count && { count }) }) };
}

function frozenSet(names: readonly string[]): string[] {
  return Object.freeze([...new Set(names)].sort()) as string[];
}
