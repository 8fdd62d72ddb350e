import type { Agent } from "./agent.ts";
import { compileAgent } from "./compile-agent.ts";
import { fieldTypesOf, type ResourceType } from "./resource-type.ts";
import { RuleIndex } from "./rule-index.ts";
import { compilePermission, compileRestriction, type Permission } from "./rules.ts";
import type { Bundle, Webhook } from "./spec.ts";
import { compileTotal, type Total } from "./totals.ts";

export interface CompiledBundle {
  agents: ReadonlyMap<string, Agent>;
  /** The one that the bundle names, or else its only one. */
  defaultAgent: string | undefined;
  defaultRoles: readonly string[];
  /** Every role, with those that it inherits directly. */
  roles: ReadonlyMap<string, readonly string[]>;
  resourceTypes: ReadonlyMap<string, ResourceType>;
  /** By role, so that a decision compiles and reads only those of its principal's roles. */
  permissions: ReadonlyMap<string, RuleIndex<Permission>>;
  restrictions: RuleIndex;
  totals: readonly Total[];
  webhook: Webhook | undefined;
}

/** Everything that a decision depends on, at one version. */
export interface Policy {
  readonly version: number;
  readonly bundle: CompiledBundle;
  /** Those of the one tenant that this policy decides for. */
  readonly tenantRestrictions?: RuleIndex;
}

/** Prepares a checked bundle for deciding. It compiles no rule yet, since a cold start waits on it. */
export function compileBundle(bundle: Bundle): CompiledBundle {
  const roles = Object.entries(bundle.roles ?? {});
  const policies = new Map(
    Object.entries(bundle.policies ?? {}).map(([id, { restrictions }]) => [
      id,
      new RuleIndex(() => restrictions.map((spec) => compileRestriction(spec))),
    ]),
  );
  const agents = Object.entries(bundle.agents ?? {}).map(([name, spec]) =>
    compileAgent(name, spec, policies, bundle.webhook !== undefined),
  );
  return {
    agents: new Map(agents.map((agent) => [agent.name, agent])),
    defaultAgent: bundle.defaultAgent ?? (agents.length === 1 ? agents[0]?.name : undefined),
    totals: Object.entries(bundle.totals ?? {}).map(([name, spec]) => compileTotal(name, spec)),
    webhook: bundle.webhook,
    defaultRoles: bundle.defaultRoles ?? [],
    roles: new Map(roles.map(([role, spec]) => [role, spec.inherits ?? []])),
    resourceTypes: new Map(
      Object.entries(bundle.resourceTypes ?? {}).map(([name, { attributes, columns = {} }]) => [
        name,
        { fields: fieldTypesOf(attributes), columns: new Map(Object.entries(columns)) },
      ]),
    ),
    permissions: new Map(
      roles.map(([role, { permissions = [] }]) => [
        role,
        new RuleIndex(() => permissions.map((spec) => compilePermission(role, spec))),
      ]),
    ),
    restrictions: new RuleIndex(() =>
      (bundle.restrictions ?? []).map((spec) => compileRestriction(spec)),
    ),
  };
}

export function policyOf(
  bundle: CompiledBundle,
  version: number,
  tenantRestrictions?: RuleIndex,
): Policy {
  return { version, bundle, tenantRestrictions };
}

/** The roles that a principal holds directly: the defaults, and those granted that exist. */
export function rolesOf(bundle: CompiledBundle, granted: readonly string[]): string[] {
  const held = new Set([...bundle.defaultRoles, ...granted]);
  return [...held].filter((role) => bundle.roles.has(role)).sort();
}
