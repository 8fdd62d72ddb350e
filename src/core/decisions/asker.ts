import type { AuditEvent } from "../audit/event.ts";
import type { RequestBudget } from "../cel/budget.ts";
import type { Agent } from "../policy/agent.ts";
import type { Policy } from "../policy/compile.ts";
import type { Authority } from "../policy/context.ts";
import { CountersignError } from "../protocol/errors.ts";

/** Who asks for a decision outside a conversation, when, and under which version of the policy. */
export interface Asker extends Authority {
  /** In milliseconds since the epoch. */
  now: number;
  /** Set for a run token, whose agent is the only one that it can act as. */
  run?: { runId: string; agent: string };
  /** Set for a batch, whose decisions share it. */
  budget?: RequestBudget;
}

/** An audit event, less the id that whoever stores it gives it. */
export type EventDraft = Omit<AuditEvent, "id">;

/** An answer must reach nobody until its events are stored. */
export interface Audited<T> {
  answer: T;
  events: EventDraft[];
}

export function requireAgent({ bundle }: Policy, name: string): Agent {
  const agent = bundle.agents.get(name);
  if (agent) return agent;
  throw new CountersignError("not_found", `the bundle has no agent "${name}"`);
}

/** Why this asker cannot act as `agent`, if it cannot. */
export function objectionToAgent({ run }: Asker, agent: string): string | undefined {
  if (!run || run.agent === agent) return undefined;
  return `this run token is for the agent "${run.agent}", not "${agent}"`;
}
