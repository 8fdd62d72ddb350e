/** Decisions outside a conversation: who asks for one, and what they get. */
import type { AuditEvent, AuditSubject } from "../audit/event.ts";
import type { RequestBudget } from "../cel/budget.ts";
import type { Agent } from "../policy/agent.ts";
import type { Policy, PolicyContext } from "../policy/compile.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { Clock } from "../protocol/time.ts";

export interface DecisionCaller extends PolicyContext, Clock {
  /** Set for a run token, which can act only as its own agent. */
  run?: { runId: string; agent: string };
  /** Set for a batch, whose decisions share it. */
  budget?: RequestBudget;
}

/** The answer must reach nobody until its events are stored. */
export interface Audited<T> {
  answer: T;
  events: AuditEvent[];
}

export function requireAgent({ bundle }: Pick<Policy, "bundle">, name: string): Agent {
  const agent = bundle.agents.get(name);
  if (agent) return agent;
  throw new CountersignError("not_found", `the bundle has no agent "${name}"`);
}

/** Why this caller cannot act as `agent`, if it cannot. */
export function findAgentMismatch({ run }: DecisionCaller, agent: string): string | undefined {
  if (!run || run.agent === agent) return undefined;
  return `this run token is for the agent "${run.agent}", not "${agent}"`;
}

export function subjectOf(
  { policy, context, run }: DecisionCaller,
  action: string,
  resource: AuditSubject["resource"],
): AuditSubject {
  return { who: context, action, resource, policyVersion: policy.version, ...run };
}
