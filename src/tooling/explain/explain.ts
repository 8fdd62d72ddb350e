import { createRequestBudget, requireWithinRequestBudget } from "../../core/cel/budget.ts";
import { ConditionError, type Scope, timestampOf } from "../../core/cel/index.ts";
import { permissionsOn } from "../../core/policy/applicable-rules.ts";
import type { CompiledBundle, Policy } from "../../core/policy/compile.ts";
import { presentAttributes } from "../../core/policy/decide.ts";
import { findInputProblem } from "../../core/policy/input.ts";
import { principalOf } from "../../core/policy/principal.ts";
import type { RuleIndex } from "../../core/policy/rule-index.ts";
import type { Permission, Restriction } from "../../core/policy/rules.ts";
import { chargesOf } from "../../core/policy/totals.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import type { Explanation, HeldRole, RestrictionFinding } from "./explanation.ts";
import { examinerOf } from "./finding.ts";
import { outcomeIn } from "./outcome.ts";
import { type Scene, sceneOf } from "./scene.ts";
import type { Situation } from "./situation.ts";

type Sourced = { source: RestrictionFinding["source"]; rule: Restriction };

/**
 * Pure. The outcome is the gateway's own, and is not derived from the account beside it. The
 * account goes on where a decision stops early, so that an author sees every obstacle at once.
 */
export function explain(policy: Policy, situation: Situation, nowMs: number): Explanation {
  const scene = sceneOf(policy, situation, nowMs);
  const { context, request } = scene;
  const { action, resource } = request;
  const given = [...new Set(situation.principal.roles)];
  const examiner = examinerOf(scopeOf(scene));
  // An account evaluates the parts of each condition too, so it gets more steps than a decision.
  const budget = createRequestBudget(4 * LIMITS.requestSteps);
  const examine: typeof examiner = (rule) =>
    requireWithinRequestBudget(() => examiner(rule), budget);
  const held = new Set(principalOf(policy, context).roles);
  const candidates = permissionsIn(scene);

  return {
    outcome: outcomeIn(scene),
    request: {
      principalId: context.principalId,
      tenantId: context.tenantId,
      action,
      resource: { type: resource.type, id: resource.id },
      agent: scene.call?.agent.name ?? request.agent,
      now: new Date(request.now).toISOString(),
    },
    roles: rolesHeld(policy.bundle, context.roleIds, given),
    ignoredRoles: given.filter((role) => !held.has(role)),
    permissions: candidates
      .filter(({ role }) => held.has(role))
      .map((rule) => ({ role: rule.role, ...examine(rule) })),
    otherRoles: [...new Set(candidates.map(({ role }) => role))]
      .filter((it) => !held.has(it))
      .sort(),
    restrictions: restrictionsOn(scene).map(({ source, rule }) => ({
      id: rule.id,
      source,
      deny: rule.deny,
      obligations: rule.obligations.map(({ obligation }) => obligation),
      ...examine(rule),
    })),
    ...checksOfCall(scene),
  };
}

function rolesHeld(bundle: CompiledBundle, direct: readonly string[], given: string[]): HeldRole[] {
  const held = new Map<string, HeldRole>(
    direct.map((role) => [role, { role, held: given.includes(role) ? "given" : "default" }]),
  );
  for (const from of held.keys()) {
    for (const role of bundle.roles.get(from) ?? []) {
      if (!held.has(role)) held.set(role, { role, held: "inherited", from });
    }
  }
  return [...held.values()];
}

export function scopeOf({ policy, context, request, call }: Scene): Scope {
  const { resource, input, facts, history, totals, toolCallId, now } = request;
  return {
    principal: principalOf(policy, context),
    resource: call?.tool.resource ?? presentAttributes(resource),
    tool: call && { name: call.tool.listing.name, id: toolCallId },
    ...{ input, facts, history, totals: totals?.(), now: timestampOf(now) },
  };
}

/** The permissions that name the request: of the given roles, or else of all. */
export function permissionsIn({ policy, request }: Scene, roles?: string[]): Permission[] {
  const { type, id } = request.resource;
  return permissionsOn(policy, roles ?? policy.bundle.roles.keys(), type, request.action, id);
}

export function restrictionsOn(scene: Scene): Sourced[] {
  const { policy, request, call } = scene;
  const { type, id } = request.resource;
  const agents = [call?.agent.name, type === "conversation" ? id : undefined, request.agent];
  const agentPolicies = new Set(
    agents.map((name) => (name ? policy.bundle.agents.get(name)?.restrictions : undefined)),
  );
  const from = (source: Sourced["source"], rules: RuleIndex | undefined): Sourced[] =>
    rules?.on(type, request.action, id).map((rule) => ({ source, rule })) ?? [];
  return [
    ...from("bundle", policy.bundle.restrictions),
    ...[...agentPolicies].flatMap((rules) => from("agent", rules)),
    ...from("tenant", policy.tenantRestrictions),
    ...(call?.tool.gate ? [{ source: "gate" as const, rule: call.tool.gate }] : []),
  ];
}

function checksOfCall(scene: Scene): Pick<Explanation, "inputSchema" | "totalsError"> {
  if (!scene.call || scene.call.tool.listing.runsAt) return {};
  const { tool, input } = scene.call;
  const problem = findInputProblem(tool, input);
  const charges = chargesOf(scene, tool, { input, facts: scene.request.facts ?? {} });
  return {
    inputSchema: tool.listing.inputSchema && { fits: problem === undefined, problem },
    totalsError: charges instanceof ConditionError ? charges.message : undefined,
  };
}
