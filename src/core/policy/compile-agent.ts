import { RUN_FRAME_TYPES } from "../protocol/frames.ts";
import type { JsonObject } from "../protocol/json.ts";
import { TIMING } from "../protocol/limits.ts";
import { parseDuration } from "../protocol/time.ts";
import type { Agent, AnswerPath, DeclaredFact, RunSettings, Tool } from "./agent.ts";
import {
  LazyCondition,
  REMEMBER_VARIABLES,
  REQUEST_VARIABLES,
  SUMMARY_VARIABLES,
  WHERE_VARIABLES,
} from "./lazy-condition.ts";
import { compileRestriction, type RuleIndex } from "./rules.ts";
import { type AgentSpec, DEFAULT_TIMEOUTS, type FactSpec, type ToolSpec } from "./spec.ts";

export const ANSWER_PATH_KEYS = ["memoryThreadId", "authorizeId", "authorizeAllow"] as const;

/** Who else is told of approval requests. */
type Listeners = Pick<RunSettings, "notifies" | "postsToSlack">;

export function compileAgent(
  name: string,
  spec: AgentSpec,
  policies: ReadonlyMap<string, RuleIndex>,
  listeners: Listeners,
): Agent {
  const { backend, attach, tools = [], authorizationPolicyId: policyId } = spec;
  const restrictions = policyId === undefined ? undefined : policies.get(policyId);
  if (policyId !== undefined && !restrictions) throw unchecked(`policy "${policyId}"`);
  return {
    name,
    type: spec.type ?? "ai-agent",
    mode: spec.mode ?? "enforce",
    backend: backend && {
      headers: {},
      forwardAuthorization: false,
      threadIds: "conversation",
      ...backend,
    },
    attach,
    mcp: (spec.mcp ?? []).map((server) => ({ headers: {}, ...server })),
    mcpTimeoutMs: msOf(spec.mcpTimeout ?? DEFAULT_TIMEOUTS.mcpTimeout),
    approvals: spec.approvals,
    model: spec.model ?? {},
    delegates: spec.delegates ?? [],
    tools: new Map(tools.map((tool) => [tool.name, compileTool(name, tool)])),
    patterns: tools
      .flatMap(({ name: id, match }) => (match === undefined ? [] : { id, match }))
      .sort((a, b) => b.match.length - a.match.length),
    settings: { ...settingsOf(spec), ...listeners },
    restrictions,
    answerPath: answerPathOf(spec),
  };
}

/** What conditions see of a tool as `resource`. */
export function toolAttributes(agent: string, { name, effect, category }: ToolSpec): JsonObject {
  const attributes = { id: name, agent, effect };
  return category === undefined ? attributes : { ...attributes, category };
}

function compileTool(agent: string, spec: ToolSpec): Tool {
  const { authorize = false, auditFields = [], editable = false, ...rest } = spec;
  const { match, facts = {}, summary, remember, untrusted, ...listing } = rest;
  const gate =
    authorize === false
      ? undefined
      : compileRestriction({
          id: `authorize:${agent}/${spec.name}`,
          action: "execute",
          resourceType: "tool",
          when: authorize === true ? undefined : authorize,
          obligations: [{ kind: "requires-approval" }],
        });
  return {
    id: spec.name,
    match,
    listing,
    auditFields,
    resource: toolAttributes(agent, spec),
    gate,
    facts: Object.entries(facts).map(([name, fact]) => compileFact(name, fact)),
    summary: summary === undefined ? undefined : new LazyCondition(summary, SUMMARY_VARIABLES),
    editable,
    remember: remember ? new LazyCondition(String(remember), REMEMBER_VARIABLES) : undefined,
    untrusted: untrusted === true,
  };
}

export function compileFact(name: string, { from, where, maxAge }: FactSpec): DeclaredFact {
  return {
    name,
    from: [from].flat(),
    where: where === undefined ? undefined : new LazyCondition(where, WHERE_VARIABLES),
    maxAgeMs: maxAge === undefined ? Infinity : msOf(maxAge),
  };
}

function settingsOf(spec: AgentSpec): Omit<RunSettings, keyof Listeners> {
  const { emit = RUN_FRAME_TYPES, stream = true, mcpTimeout = DEFAULT_TIMEOUTS.mcpTimeout } = spec;
  const deferAfter = spec.approvals === "inbox" ? mcpTimeout : spec.deferAfter;
  const claimTimeoutMs = msOf(spec.claimTimeout ?? DEFAULT_TIMEOUTS.claimTimeout);
  return {
    authorizeTimeoutMs: msOf(spec.authorizeTimeout ?? DEFAULT_TIMEOUTS.authorizeTimeout),
    runTimeoutMs: msOf(spec.runTimeout ?? DEFAULT_TIMEOUTS.runTimeout),
    ...(deferAfter !== undefined && { deferral: { afterMs: msOf(deferAfter), claimTimeoutMs } }),
    showMessage: spec.showMessage,
    ifClosed: spec.ifClosed ?? (spec.backend ? "deny" : "wait"),
    disconnectGraceMs: msOf(spec.disconnectGrace ?? "0s"),
    dropGraceMs: spec.disconnectGrace === undefined ? TIMING.droppedSocketMs : 0,
    emit: RUN_FRAME_TYPES.filter(
      (type) => type === "error" || (emit.includes(type) && (stream || type !== "text")),
    ),
  };
}

function answerPathOf(spec: AgentSpec): AnswerPath | undefined {
  let path: AnswerPath | undefined;
  for (const key of ANSWER_PATH_KEYS) {
    const source = spec[key];
    if (source !== undefined)
      path = { ...path, [key]: new LazyCondition(source, REQUEST_VARIABLES) };
  }
  return path;
}

export function msOf(duration: string): number {
  const ms = parseDuration(duration);
  if (ms === undefined) throw unchecked(`duration "${duration}"`);
  return ms;
}

function unchecked(what: string): Error {
  return new Error(`the bundle was compiled without being checked: there is no ${what}`);
}
