import { paused } from "../approvals/denials.ts";
import { auditEvent } from "../audit/event.ts";
import { findPause, type PolicyContext } from "../policy/compile.ts";
import type { Denial } from "../protocol/decision.ts";
import { type Run, runSubject } from "./run.ts";
import { requireOpenRun, requireRoomForRun } from "./runs.ts";
import type { Transaction } from "./store.ts";

/** Opens a run of one of the parent's `delegates`, or audits and returns the refusal. */
export function openChild(
  tx: Transaction,
  parentId: string,
  policyContext: PolicyContext,
  agentName: string,
): Run | Denial {
  const parent = requireOpenRun(tx, parentId);
  const { policy } = policyContext;
  const { agents } = policy.bundle;
  const agent = agents.get(parent.agent)?.delegates.includes(agentName) && agents.get(agentName);
  // The child is another agent, so the parent's pause may not cover its calls.
  const pause = findPause(policyContext, parent.agent, undefined);
  if (pause || !agent) {
    const reason = `"${agentName}" is not listed in agents.${parent.agent}.delegates`;
    const denial: Denial = pause ? paused(pause) : { code: "no_permission", reason };
    const resource = { type: "conversation", id: agentName };
    const subject = {
      ...runSubject(parent),
      policyVersion: policy.version,
      action: "open",
      resource,
    };
    tx.store.audit(auditEvent(tx, subject, { kind: "denied", ...denial }));
    return denial;
  }
  requireRoomForRun(tx);

  // A child has its own timeouts, and its parent's settings for the connection. It never defers.
  const { authorizeTimeoutMs, runTimeoutMs } = agent.settings;
  const child: Run = {
    ...parent,
    id: `run_${tx.randomId()}`,
    kind: "child",
    parent: { id: parent.id, rootId: parent.parent?.rootId ?? parent.id },
    agent: agent.name,
    settings: { ...parent.settings, authorizeTimeoutMs, runTimeoutMs, deferral: undefined },
    policyVersion: policy.version,
    deadline: Math.min(tx.now + runTimeoutMs, parent.deadline),
    afterSeq: tx.store.lastSeq(),
    catalog: undefined,
    outlivesConnection: undefined,
    resumes: undefined,
  };
  tx.store.saveRun(child);
  return child;
}
