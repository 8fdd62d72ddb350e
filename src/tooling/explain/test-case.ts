/** A request that is only imagined, with everything but the policy that a decision on it rests on. */
import * as z from "zod";
import {
  type CallToEvaluate,
  factsOf,
  type History,
  NO_HISTORY,
  submittedFacts,
} from "../../core/approvals/evaluate.ts";
import { checkResource } from "../../core/decisions/resource.ts";
import { type RecalledFact, recallFacts } from "../../core/facts/recall.ts";
import { type Agent, findTool, hasRuns, type Tool } from "../../core/policy/agent.ts";
import {
  type CompiledBundle,
  type Policy,
  type PolicyContext,
  rolesOf,
} from "../../core/policy/compile.ts";
import { msOf } from "../../core/policy/compile-agent.ts";
import type { DecisionRequest } from "../../core/policy/decide.ts";
import type { ExecutionContext } from "../../core/policy/port.ts";
import { BUILT_IN_ACTIONS, duration } from "../../core/policy/spec.ts";
import { toolResource } from "../../core/policy/tools.ts";
import { jsonObject } from "../../core/protocol/decision-requests.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { type Json, ownEntry } from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { idSchema, toolCallIdSchema } from "../../core/protocol/parse.ts";
import { suggestionFor } from "../../core/protocol/text.ts";
import { checkToolInput } from "../../core/protocol/tool-input.ts";
import { EarlierResults } from "./earlier-results.ts";

export const principalSchema = z.strictObject({
  id: idSchema.default("somebody"),
  tenantId: idSchema.optional(),
  /** As a membership or a token gives them. The bundle adds its defaults and what they inherit. */
  roles: z.array(idSchema).optional(),
  attributes: jsonObject.optional(),
  claims: jsonObject.optional(),
});

const resourceSchema = z.strictObject({
  type: idSchema.refine(
    (type) => type !== "tool",
    "a tool is named with `tool`, not as a resource",
  ),
  id: idSchema.optional(),
  /** By default the principal's own. */
  tenantId: idSchema.optional(),
  attributes: jsonObject.optional(),
});

export interface TestToolCall {
  /** By default the bundle's `defaultAgent`. */
  agent?: string;
  tool: string;
  input: Json;
  toolCallId?: string;
}

export interface ResourceCall {
  /** The agent that is acting, if one is. */
  agent?: string;
  action: string;
  resource: z.output<typeof resourceSchema>;
}

/** One object rather than a union, whose errors could not say which field is wrong. */
export const callSchema = z
  .strictObject({
    agent: idSchema.optional(),
    tool: idSchema.optional(),
    input: z.custom<Json>().optional(),
    toolCallId: toolCallIdSchema.optional(),
    action: idSchema.optional(),
    resource: resourceSchema.optional(),
  })
  .transform((call, context): TestToolCall | ResourceCall => {
    const { agent, tool, input, toolCallId, action, resource } = call;
    if (tool && !action && !resource) {
      return { agent, tool, input: input === undefined ? {} : input, toolCallId };
    }
    if (action && resource && !tool && !toolCallId && input === undefined) {
      return { agent, action, resource };
    }
    const message = "must be either a tool with its input, or an action and a resource";
    context.addIssue({ code: "custom", message });
    return z.NEVER;
  });

/** An earlier call of the conversation. With neither `output` nor `isError`, it is not reported yet. */
const resultSchema = z.strictObject({
  tool: idSchema,
  input: z.custom<Json>().optional(),
  output: z.custom<Json>().optional(),
  isError: z.boolean().optional(),
  age: duration.optional(),
});

export const testCaseSchema = z.strictObject({
  principal: principalSchema.prefault({}),
  call: callSchema,
  /** A declared fact that is given here is not looked for in `results`. */
  facts: jsonObject.optional(),
  /** Oldest first. */
  results: z
    .array(resultSchema)
    .max(LIMITS.keptCalls, `has more than the limit of ${LIMITS.keptCalls} entries`)
    .optional(),
  /** A total that is left out is 0. */
  totals: z.record(idSchema, z.number("must be a number").min(0, "is never negative")).optional(),
  history: z
    .strictObject({ untrusted: z.boolean().default(false), tools: z.array(idSchema).default([]) })
    .optional(),
  now: z.iso
    .datetime({ offset: true, error: "must be a time with its zone, such as 2026-12-01T09:30:00Z" })
    .optional(),
});

export type TestCase = z.output<typeof testCaseSchema>;

/** A test case under one policy, with whatever it left out filled in as the gateway would. */
export interface PreparedCase extends PolicyContext {
  request: DecisionRequest & { history?: History };
  /** The tool and its agent, if the call is of one that the bundle declares. */
  call?: { agent: Agent; tool: Tool; input: Json } & Pick<CallToEvaluate, "facts" | "recalled">;
}

/**
 * `nowMs` is the time for a test case that names none, and `results` stand in for its own. Throws for
 * one that cannot be decided.
 */
export function prepareCase(
  policy: Policy,
  testCase: TestCase,
  nowMs: number,
  results?: EarlierResults,
): PreparedCase {
  const { principal, call } = testCase;
  const now = testCase.now === undefined ? nowMs : Date.parse(testCase.now);
  const context: ExecutionContext = {
    principalId: principal.id,
    tenantId: principal.tenantId ?? "default",
    roleIds: rolesOf(policy.bundle, principal.roles ?? []),
    attributes: principal.attributes,
    claims: principal.claims,
  };
  if ("tool" in call) return prepareToolCase({ policy, context }, testCase, call, now, results);

  const tenantId = call.resource.tenantId ?? context.tenantId;
  const resource = checkResource(policy, { ...call.resource, tenantId });
  return { policy, context, request: { action: call.action, resource, now, agent: call.agent } };
}

function prepareToolCase(
  { policy, context }: PolicyContext,
  { facts = {}, results: written = [], totals, history }: TestCase,
  { agent: named, tool: toolName, input, toolCallId = "call_1" }: TestToolCall,
  now: number,
  results: EarlierResults | undefined,
): PreparedCase {
  checkToolInput(input);
  checkToolInput(facts, "facts");
  const { bundle } = policy;
  const agentName = named ?? bundle.defaultAgent;
  if (agentName === undefined) {
    throw new CountersignError("invalid_input", "the bundle has no default agent, so name one");
  }
  const agent = bundle.agents.get(agentName);
  const tool = agent && findTool(agent, toolName);
  const sums = { ...Object.fromEntries(bundle.totals.map(({ name }) => [name, 0])), ...totals };
  const earlier = results ?? (agent && resultsOf(bundle, agent, written, now));
  const request = {
    action: "execute",
    resource: toolResource(context, agentName, toolName),
    ...{ now, input, toolCallId, facts, totals: () => sums },
    history: !agent || hasRuns(agent) ? (history ?? earlier?.history ?? NO_HISTORY) : undefined,
  };
  if (!agent || !tool || !earlier) return { policy, context, request };

  const recalled = recallFacts(tool, earlier.store, { input, now }).map((fact): RecalledFact => {
    const value = ownEntry(facts, fact.name);
    if (value === undefined) return fact;
    return { ...fact, found: { value, tool: "", position: 0, releasedAt: now } };
  });
  const call = { agent, tool, input, facts: submittedFacts(tool, facts), recalled };
  return { policy, context, request: { ...request, facts: factsOf(tool, call) }, call };
}

function resultsOf(
  bundle: CompiledBundle,
  agent: Agent,
  written: NonNullable<TestCase["results"]>,
  now: number,
): EarlierResults {
  const results = new EarlierResults(bundle);
  for (const { tool: name, input = {}, output, isError, age = "0s" } of written) {
    checkToolInput(input);
    const tool = findTool(agent, name) ?? findAnywhere(bundle, name);
    if (!tool) requireAmong(agent.tools.keys(), name, "tool", `agent "${agent.name}"`);
    const report = tool && results.release(tool, input, now - msOf(age), []);
    if (output !== undefined || isError) report?.(output ?? null, isError ?? false);
  }
  return results;
}

/** An agent shares its conversation with its delegates. */
function findAnywhere({ agents }: CompiledBundle, name: string): Tool | undefined {
  return Array.from(agents.values(), (agent) => findTool(agent, name)).find(Boolean);
}

/** The gateway denies what it does not know. An author who misspells a name must be told instead. */
export function requireKnownCall(bundle: CompiledBundle, call: TestCase["call"]): void {
  if (call.agent !== undefined) requireAmong(bundle.agents.keys(), call.agent, "agent");
  if ("tool" in call) {
    const agent = bundle.agents.get(call.agent ?? bundle.defaultAgent ?? "");
    if (!agent || findTool(agent, call.tool)) return;
    requireAmong(agent.tools.keys(), call.tool, "tool", `agent "${agent.name}"`);
    return;
  }
  const { type, id } = call.resource;
  requireAmong([...BUILT_IN_ACTIONS.keys(), ...bundle.resourceTypes.keys()], type, "resource type");
  const actions = BUILT_IN_ACTIONS.get(type);
  if (actions) requireAmong(actions, call.action, "action", `the type "${type}"`);
  if (type !== "conversation") return;
  if (id === undefined) {
    throw new CountersignError("invalid_input", "a conversation needs its agent's name as its id");
  }
  requireAmong(bundle.agents.keys(), id, "agent");
}

export function requireKnownTotals(bundle: CompiledBundle, totals: TestCase["totals"] = {}): void {
  const declared = bundle.totals.map(({ name }) => name);
  for (const name of Object.keys(totals)) requireAmong(declared, name, "total");
}

export function requireAmong(
  known: Iterable<string>,
  name: string,
  kind: string,
  owner = "the bundle",
): void {
  const names = [...known];
  if (names.includes(name)) return;
  const hint = suggestionFor(name, names);
  throw new CountersignError("invalid_input", `${owner} has no ${kind} "${name}"${hint}`);
}
