import { type RequestBudget, withinRequestBudget } from "../cel/budget.ts";
import { ConditionError, type Scope, timestampOf } from "../cel/index.ts";
import type { Obligation, PolicyDenialCode } from "../protocol/decision.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import { type Agent, findTool, type Tool } from "./agent.ts";
import { type Policy, principalOf } from "./compile.ts";
import { withNamedApprovers } from "./named-approvers.ts";
import type { Decision, ExecutionContext, ResourceRef } from "./port.ts";
import type { Permission, Restriction, RuleTarget } from "./rules.ts";

/** A decision that, when it allows, also gives the ids of the rules that require approval. */
export type PolicyDecision =
  | (Extract<Decision, { allow: true }> & { askedBy: readonly string[] })
  | Extract<Decision, { allow: false }>;

export interface DecisionRequest extends AccessRequest {
  /** In milliseconds since the epoch. */
  now: number;
  input?: Json;
  toolCallId?: string;
  facts?: JsonObject;
  history?: JsonObject;
  /** Called only for a condition that may read them, since they are kept in another object. */
  totals?: () => JsonObject | undefined;
  /** Shared by the decisions of a batch. Default: one of its own. */
  budget?: RequestBudget;
}

/** Pure. Where several rules could be named, it names the least id, so their order never shows. */
export function decide(
  policy: Policy,
  context: ExecutionContext,
  request: DecisionRequest,
): PolicyDecision {
  const { resource } = request;
  if (resource.tenantId !== context.tenantId) {
    return denial(policy, "cross_tenant", `this ${resource.type} belongs to another tenant`);
  }
  const result = withinRequestBudget(() => evaluateRules(policy, context, request), request.budget);
  return result instanceof ConditionError
    ? denial(policy, "condition_error", result.message)
    : result;
}

function evaluateRules(
  policy: Policy,
  context: ExecutionContext,
  request: DecisionRequest,
): PolicyDecision {
  const { action, resource, input, facts, history, toolCallId } = request;
  const principal = principalOf(policy, context);
  const { permissions, restrictions, tool, unknown } = applicableRules(
    policy,
    principal.roles,
    request,
  );
  const variables = {
    principal,
    resource: tool?.resource ?? presentAttributes(resource),
    tool: tool && { name: tool.listing.name, id: toolCallId },
    now: timestampOf(request.now),
    input,
    facts,
    history,
    totals: undefined as JsonObject | undefined,
  };
  function test({ when }: RuleTarget): boolean | ConditionError {
    if (when?.mayReadTotals) variables.totals ??= request.totals?.();
    return when?.test(variables) ?? true;
  }

  const grant = permissions.find((rule) => test(rule) === true);
  if (grant) {
    return applyRestrictions(
      policy,
      resource.type,
      `role:${grant.role}`,
      restrictions,
      restrictions.map(test),
      variables,
    );
  }
  const what = resource.id === undefined ? resource.type : `${resource.type} "${resource.id}"`;
  return denial(
    policy,
    "no_permission",
    unknown ?? `no role of this principal may ${action} ${what}`,
  );
}

/** What is left of a grant, given what each restriction's condition came to. */
function applyRestrictions(
  policy: Policy,
  type: string,
  ruleId: string,
  restrictions: readonly Restriction[],
  matches: readonly (boolean | ConditionError)[],
  variables: Scope,
): PolicyDecision {
  const found = restrictions
    .map((rule, at) => ({ rule, result: matches[at] }))
    .filter(({ result }) => result !== false)
    .sort((a, b) => (a.rule.id < b.rule.id ? -1 : 1));
  for (const { rule, result } of found) {
    if (result === true && rule.deny !== undefined) {
      return denial(policy, "restricted", rule.deny, rule.id);
    }
  }
  const obligations = new Map<string, Obligation>();
  for (const { rule, result } of found) {
    const error = typeof result === "object" ? result : collect(rule, variables, obligations);
    if (!error) continue;
    const reason = `the authorization condition for this ${type} could not be evaluated: ${error.message}`;
    return denial(policy, "condition_error", reason, rule.id);
  }
  const binding = found.map(({ rule }) => rule);
  const askedBy = [...new Set(binding.filter(({ asks }) => asks).map(({ id }) => id))];
  const sorted = [...obligations].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, it]) => it);
  return { allow: true, ruleId, obligations: sorted, askedBy, policyVersion: policy.version };
}

function denial(
  policy: Policy,
  code: PolicyDenialCode,
  reason: string,
  ruleId?: string,
): PolicyDecision {
  const rule = ruleId !== undefined && { ruleId };
  return { allow: false, code, reason, ...rule, obligations: [], policyVersion: policy.version };
}

/** Null counts as absent, so that a condition fails on it just where SQL would give NULL. */
export function presentAttributes({ id, attributes = {} }: ResourceRef): JsonObject {
  const present = Object.entries(attributes).filter(
    ([key, value]) => key !== "id" && value != null,
  );
  if (id !== undefined) present.push(["id", id]);
  return Object.fromEntries(present);
}

/** Adds a rule's obligations, by their keys. */
function collect(
  rule: Restriction,
  variables: Scope,
  obligations: Map<string, Obligation>,
): ConditionError | undefined {
  for (const keyed of rule.obligations) {
    const obligation = withNamedApprovers(keyed, variables);
    if (obligation instanceof ConditionError) return obligation;
    obligations.set(keyed.key, obligation);
  }
  return undefined;
}

export interface AccessRequest {
  action: string;
  resource: ResourceRef;
  /** The agent that is acting. Its own restrictions apply, as do those of a tool's agent. */
  agent?: string;
}

/** The rules that apply to an action on one resource, whatever the call's input turns out to be. */
export interface ApplicableRules {
  /** In the order of their roles. */
  permissions: Permission[];
  restrictions: Restriction[];
  tool?: Tool;
  /** Set if the request names an agent or a tool that the bundle lacks. No rule applies then. */
  unknown?: string;
}

const NONE: readonly never[] = [];

function applicableRules(
  policy: Policy,
  roles: readonly string[],
  request: AccessRequest,
): ApplicableRules {
  const { action, resource, agent: actor } = request;
  const { type, id } = resource;
  const { agents } = policy.bundle;
  const owner = type === "tool" ? resource.attributes?.agent : id;
  const agent = typeof owner === "string" && hasOwner(type) ? agents.get(owner) : undefined;
  const tool = type === "tool" && agent && id !== undefined ? findTool(agent, id) : undefined;
  const listedId = tool?.id ?? id;
  const acting = actor === undefined ? agent : agents.get(actor);

  const unknown = findUnknown(request, owner, agent, tool, acting);
  if (unknown) return { permissions: [], restrictions: [], unknown };

  const ofActor = acting === agent ? undefined : acting?.restrictions;
  const restrictions: Restriction[] = [];
  for (const index of [
    policy.bundle.restrictions,
    policy.tenantRestrictions,
    agent?.restrictions,
    ofActor,
  ]) {
    for (const rule of index?.on(type, action, listedId) ?? NONE) restrictions.push(rule);
  }
  if (tool?.gate) restrictions.push(tool.gate);
  const permissions = permissionsOn(policy, roles, type, action, listedId);
  return { permissions, restrictions, tool };
}

/** In the order of the roles. */
export function permissionsOn(
  { bundle }: Policy,
  roles: Iterable<string>,
  type: string,
  action: string,
  id: string | undefined,
): Permission[] {
  const found: Permission[] = [];
  for (const role of roles) {
    for (const rule of bundle.permissions.get(role)?.on(type, action, id) ?? NONE) found.push(rule);
  }
  return found;
}

function hasOwner(type: string): boolean {
  return type === "tool" || type === "conversation";
}

/** Says which agent or tool a request names that the bundle lacks. */
function findUnknown(
  { resource: { type, id }, agent: actor }: AccessRequest,
  owner: Json | undefined,
  agent: Agent | undefined,
  tool: Tool | undefined,
  acting: Agent | undefined,
): string | undefined {
  if (hasOwner(type) && !agent) {
    return typeof owner === "string"
      ? `the bundle has no agent "${owner}"`
      : "the resource names no agent";
  }
  if (type === "tool" && !tool) return `agent "${owner}" has no tool "${id ?? ""}"`;
  return actor !== undefined && !acting ? `the bundle has no agent "${actor}"` : undefined;
}
