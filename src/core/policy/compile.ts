import type { FieldTypes } from "../cel/filter/index.ts";
import type { JsonObject } from "../protocol/json.ts";
import { type ActivePause, covers } from "../protocol/pauses.ts";
import type { AttributeType } from "../protocol/scope.ts";
import { type Agent, findTool } from "./agent.ts";
import { compileAgent, msOf } from "./compile-agent.ts";
import { LazyCondition, SUM_VARIABLES } from "./lazy-condition.ts";
import type { ExecutionContext } from "./port.ts";
import { compilePermission, compileRestriction, type Permission, RuleIndex } from "./rules.ts";
import { type Bundle, type Channel, MCP_ACTIONS, type TotalSpec, type Webhook } from "./spec.ts";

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
  /** The tools that some fact is taken from. */
  factSources: ReadonlySet<string>;
  webhook: Webhook | undefined;
  channels: ReadonlyMap<string, Channel>;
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
  const channels = new Map(Object.entries(bundle.channels ?? {}));
  const listeners = {
    notifies: bundle.webhook !== undefined,
    postsToSlack: [...channels.values()].some(({ type }) => type === "slack") || undefined,
  };
  const agents = Object.entries(bundle.agents ?? {}).map(([name, spec]) =>
    compileAgent(name, spec, policies, listeners),
  );
  return {
    agents: new Map(agents.map((agent) => [agent.name, agent])),
    defaultAgent: bundle.defaultAgent ?? (agents.length === 1 ? agents[0]?.name : undefined),
    totals: Object.entries(bundle.totals ?? {}).map(([name, spec]) => compileTotal(name, spec)),
    factSources: new Set(
      agents
        .flatMap(({ tools }) => [...tools.values()].flatMap(({ facts }) => facts))
        .flatMap(({ from }) => from),
    ),
    webhook: bundle.webhook,
    channels,
    defaultRoles: bundle.defaultRoles ?? [],
    roles: new Map(roles.map(([role, spec]) => [role, spec.inherits ?? []])),
    resourceTypes: new Map(
      Object.entries(resourceTypesOf(bundle)).map(([name, { attributes, columns = {} }]) => [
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

function resourceTypesOf({ resourceTypes }: Bundle): NonNullable<Bundle["resourceTypes"]> {
  return {
    ...Object.fromEntries(Object.keys(MCP_ACTIONS).map((it) => [it, {}])),
    ...resourceTypes,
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

/** Those of the roles that exist, and all that they inherit. */
export function withInherited(bundle: CompiledBundle, held: readonly string[]): string[] {
  const roles: string[] = [];
  const reached = new Set(held);
  for (const role of reached) {
    const inherited = bundle.roles.get(role);
    if (!inherited) continue;
    roles.push(role);
    for (const parent of inherited) reached.add(parent);
  }
  return roles;
}

/** A running sum over the calls that were released within a window. */
export interface Total {
  name: string;
  tools: readonly string[];
  sum: LazyCondition;
  per: TotalSpec["per"];
  windowMs: number;
}

function compileTotal(name: string, { tools, sum, per, window }: TotalSpec): Total {
  // `sum: 1` counts calls, and YAML reads it as a number.
  const expression = new LazyCondition(String(sum), SUM_VARIABLES);
  return { name, tools, sum: expression, per, windowMs: msOf(window) };
}

/** What a decision needs: the rules and the principal, both as of `policy.version`. */
export interface PolicyContext {
  policy: Policy;
  context: ExecutionContext;
  /** Those that cover something in the principal's tenant. */
  pauses?: readonly ActivePause[];
  /** The principal is a program, and its key has been revoked. */
  isRevoked?: boolean;
}

/** `name` is the tool as it is called. A pause names its entry, which differs if that has `match`. */
export function findPause(
  { policy, pauses, context: { tenantId, principalId } }: PolicyContext,
  agent: string,
  name: string | undefined,
): ActivePause | undefined {
  if (!pauses?.length) return undefined;
  const owner = policy.bundle.agents.get(agent);
  const tool = name && ((owner && findTool(owner, name)?.id) ?? name);
  return pauses.find((pause) => covers(pause, { tenantId, principalId, agent, tool }));
}

/** What conditions see as `principal`. */
export type Principal = {
  id: string;
  tenantId: string;
  /** Sorted, with inherited roles. */
  roles: string[];
  attributes: JsonObject;
  claims: JsonObject;
};

export function principalOf(policy: Policy, context: ExecutionContext): Principal {
  return {
    id: context.principalId,
    tenantId: context.tenantId,
    roles: withInherited(policy.bundle, context.roleIds).sort(),
    attributes: context.attributes ?? {},
    claims: context.claims ?? {},
  };
}

/** A declared type of resource, and where its rows keep each field. */
export interface ResourceType {
  fields: FieldTypes;
  /** Only those that the bundle renames. */
  columns: ReadonlyMap<string, string>;
}

export function fieldTypesOf(attributes: Record<string, AttributeType> = {}): FieldTypes {
  return new Map([["id", "string"], ...Object.entries(attributes)]);
}
