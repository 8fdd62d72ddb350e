import { type RequestBudget, withinRequestBudget } from "../cel/budget.ts";
import { ConditionError, timestampOf } from "../cel/index.ts";
import type { Obligation, PolicyDenialCode } from "../protocol/decision.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import { type AccessRequest, applicableRules } from "./applicable-rules.ts";
import type { Policy } from "./compile.ts";
import type { Decision, ExecutionContext, ResourceRef } from "./port.ts";
import { principalOf } from "./principal.ts";
import type { Restriction, Target } from "./rules.ts";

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
  function test({ when }: Target): boolean | ConditionError {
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
  for (const { rule, result } of found) {
    if (typeof result !== "object") continue;
    const reason = `the authorization condition for this ${type} could not be evaluated: ${result.message}`;
    return denial(policy, "condition_error", reason, rule.id);
  }
  const binding = found.map(({ rule }) => rule);
  const askedBy = [...new Set(binding.filter(({ asks }) => asks).map(({ id }) => id))];
  const obligations = obligationsOf(binding);
  return { allow: true, ruleId, obligations, askedBy, policyVersion: policy.version };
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

function obligationsOf(binding: readonly Restriction[]): Obligation[] {
  return binding
    .flatMap((rule) => rule.obligations)
    .sort((a, b) => (a.key < b.key ? -1 : 1))
    .filter(({ key }, index, sorted) => key !== sorted[index - 1]?.key)
    .map(({ obligation }) => obligation);
}
