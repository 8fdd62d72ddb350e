import { childrenOf, isLoop, sourceOf } from "../../core/cel/ast.ts";
import { createRequestBudget, requireWithinRequestBudget } from "../../core/cel/budget.ts";
import {
  ConditionError,
  compileCondition,
  type Expr,
  parseCondition,
  type Scope,
  timestampOf,
} from "../../core/cel/index.ts";
import { formatTimestamp } from "../../core/cel/time.ts";
import { Timestamp } from "../../core/cel/values.ts";
import type { RecalledFact } from "../../core/facts/recall.ts";
import { type CompiledBundle, type Policy, principalOf } from "../../core/policy/compile.ts";
import { permissionsOn, presentAttributes } from "../../core/policy/decide.ts";
import { findInputProblem } from "../../core/policy/input.ts";
import { variablesFor } from "../../core/policy/lazy-condition.ts";
import type {
  KeyedObligation,
  Permission,
  Restriction,
  RuleIndex,
  RuleTarget,
} from "../../core/policy/rules.ts";
import { chargesOf } from "../../core/policy/totals.ts";
import type { Obligation } from "../../core/protocol/decision.ts";
import type { Json } from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import type {
  ConditionResult,
  Explanation,
  FactResult,
  HeldRole,
  RestrictionResult,
  ValueRead,
} from "./explanation.ts";
import { outcomeIn } from "./outcome.ts";
import { type PreparedCase, prepareCase, type TestCase } from "./test-case.ts";

type Sourced = { source: RestrictionResult["source"]; rule: Restriction };

/**
 * Pure. The outcome is the gateway's own, and is not derived from the account beside it. The
 * account goes on where a decision stops early, so that an author sees every obstacle at once.
 */
export function explain(policy: Policy, testCase: TestCase, nowMs: number): Explanation {
  const prepared = prepareCase(policy, testCase, nowMs);
  const { context, request } = prepared;
  const { action, resource } = request;
  const given = [...new Set(testCase.principal.roles)];
  const examiner = examinerOf(scopeOf(prepared));
  // An account evaluates the parts of each condition too, so it gets more steps than a decision.
  const budget = createRequestBudget(4 * LIMITS.requestSteps);
  const examine: typeof examiner = (rule) =>
    requireWithinRequestBudget(() => examiner(rule), budget);
  const held = new Set(principalOf(policy, context).roles);
  const candidates = permissionsIn(prepared);

  return {
    outcome: outcomeIn(prepared),
    request: {
      principalId: context.principalId,
      tenantId: context.tenantId,
      action,
      resource: { type: resource.type, id: resource.id },
      agent: prepared.call?.agent.name ?? request.agent,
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
    restrictions: restrictionsOn(prepared).map(({ source, rule }) => ({
      id: rule.id,
      source,
      deny: rule.deny,
      obligations: rule.obligations.map(asWritten),
      ...examine(rule),
    })),
    ...checksOfCall(prepared),
    ...(prepared.call?.recalled?.length && { facts: prepared.call.recalled.map(factResultOf) }),
  };
}

function factResultOf({ name, from, where, found }: RecalledFact): FactResult {
  const source = found?.callId && {
    tool: found.tool,
    at: new Date(found.releasedAt).toISOString(),
  };
  return { name, from, where, isPresent: found !== undefined, source: source || undefined };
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

export function scopeOf({ policy, context, request, call }: PreparedCase): Scope {
  const { resource, input, facts, history, totals, toolCallId, now } = request;
  return {
    principal: principalOf(policy, context),
    resource: call?.tool.resource ?? presentAttributes(resource),
    tool: call && { name: call.tool.listing.name, id: toolCallId },
    ...{ input, facts, history, totals: totals?.(), now: timestampOf(now) },
  };
}

/** Rules know a tool that a pattern matches by the name of its entry. */
function asRulesSeeIt({ request, call }: PreparedCase): { type: string; id: string | undefined } {
  return { type: request.resource.type, id: call?.tool.id ?? request.resource.id };
}

/** The permissions that name the request: of the given roles, or else of all. */
export function permissionsIn(prepared: PreparedCase, roles?: string[]): Permission[] {
  const { policy, request } = prepared;
  const { type, id } = asRulesSeeIt(prepared);
  return permissionsOn(policy, roles ?? policy.bundle.roles.keys(), type, request.action, id);
}

export function restrictionsOn(prepared: PreparedCase): Sourced[] {
  const { policy, request, call } = prepared;
  const { type, id } = asRulesSeeIt(prepared);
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

function checksOfCall(prepared: PreparedCase): Pick<Explanation, "inputSchema" | "totalsError"> {
  if (!prepared.call || prepared.call.tool.listing.runsAt) return {};
  const { tool, input } = prepared.call;
  const problem = findInputProblem(tool, input);
  const charges = chargesOf(prepared, tool, { input, facts: prepared.request.facts ?? {} });
  return {
    inputSchema: tool.listing.inputSchema && { fits: problem === undefined, problem },
    totalsError: charges instanceof ConditionError ? charges.message : undefined,
  };
}

/** Every rule may read the same large input, and the account repeats what each one saw. */
const MAX_VALUE_LENGTH = 500;

/** Tests rules against one scope, with the very closures that decide. */
function examinerOf(scope: Scope): (rule: RuleTarget) => ConditionResult {
  const readings = new Map<string, ValueRead>();

  function read(path: Expr, source: string): ValueRead {
    const name = sourceOf(source, path);
    const reading = readings.get(name) ?? readingOf(name, compileCondition(path).evaluate(scope));
    readings.set(name, reading);
    return reading;
  }

  return ({ when, resourceType }) => {
    if (!when) return { result: "matches", saw: [] };
    const { source } = when;
    const parsed = parseCondition(source, variablesFor(resourceType));
    const paths = parsed.ok ? pathsIn(parsed.expr, []) : [];
    const saw = [...new Set(paths.map((path) => read(path, source)))];
    const result = when.test(scope);
    return result instanceof ConditionError
      ? { result: "error", when: source, saw, error: result.message }
      : { result: result ? "matches" : "no_match", when: source, saw };
  };
}

/** The longest paths into the scope. One that goes through a loop's variable has no one value. */
function pathsIn(expr: Expr, bound: readonly string[]): Expr[] {
  if (isPath(expr, bound)) return [expr];
  return childrenOf(expr).flatMap((child) =>
    pathsIn(child, isLoop(expr) && child !== expr.range ? [...bound, expr.variable] : bound),
  );
}

function isPath(expr: Expr, bound: readonly string[]): boolean {
  switch (expr.kind) {
    case "variable":
      return !bound.includes(expr.name);
    case "select":
    case "has":
      return isPath(expr.target, bound);
    case "index":
      return isPath(expr.target, bound) && expr.index.kind === "literal";
    default:
      return false;
  }
}

function readingOf(name: string, value: unknown): ValueRead {
  if (value instanceof ConditionError) return { name, error: value.message };
  if (value instanceof Timestamp) return { name, value: formatTimestamp(value) };
  const json = JSON.stringify(value);
  return json.length > MAX_VALUE_LENGTH
    ? { name, excerpt: json.slice(0, MAX_VALUE_LENGTH).toWellFormed(), length: json.length }
    : { name, value: value as Json };
}

/** With the expression that names its approvers, in place of their ids. */
function asWritten({ obligation, principals }: KeyedObligation): Obligation {
  if (!principals || obligation.kind === "redact" || !obligation.approvers) return obligation;
  return { ...obligation, approvers: { ...obligation.approvers, principals: [principals.source] } };
}
