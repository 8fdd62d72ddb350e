import type { AuditEvent } from "../audit/event.ts";
import type { Run } from "./run.ts";
import type { Step } from "./store.ts";

type EventBase = Omit<AuditEvent, "kind" | "action" | "resource">;

/** Who acts in a conversation, and under which version of the policy. */
export type Actor = Pick<Run, "identity" | "conversationId" | "agent" | "policyVersion">;

export function conversationEvent(step: Step, actor: Actor): EventBase {
  return {
    id: `evt_${step.randomId()}`,
    at: new Date(step.now).toISOString(),
    tenantId: actor.identity.tenantId,
    principalId: actor.identity.principalId,
    policyVersion: actor.policyVersion,
    agent: actor.agent,
    conversationId: actor.conversationId,
  };
}

export function runEvent(step: Step, run: Run): EventBase {
  return { ...conversationEvent(step, run), runId: run.id };
}
