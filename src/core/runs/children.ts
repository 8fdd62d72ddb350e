import type { Authority } from "../policy/context.ts";
import type { Denial } from "../protocol/decision.ts";
import { runEvent } from "./audit.ts";
import type { Run } from "./run.ts";
import { requireOpenRun, requireRoomForRun } from "./runs.ts";
import type { Step } from "./store.ts";

/** Opens a run of one of the parent's `delegates`, or audits and returns the refusal. */
export function openChild(
  step: Step,
  parentId: string,
  { policy }: Authority,
  agentName: string,
): Run | Denial {
  const parent = requireOpenRun(step, parentId);
  const { agents } = policy.bundle;
  const agent = agents.get(parent.agent)?.delegates.includes(agentName) && agents.get(agentName);
  if (!agent) {
    const denial: Denial = {
      code: "no_permission",
      reason: `"${agentName}" is not listed in agents.${parent.agent}.delegates`,
    };
    const resource = { type: "conversation", id: agentName };
    const event = { ...runEvent(step, parent), policyVersion: policy.version, ...denial };
    step.ledger.audit({ ...event, kind: "denied", action: "open", resource });
    return denial;
  }
  requireRoomForRun(step);

  // Its timeouts are its own. What concerns the connection is the conversation's, so the parent's.
  const { authorizeTimeoutMs, runTimeoutMs } = agent.settings;
  const child: Run = {
    ...parent,
    id: `run_${step.randomId()}`,
    kind: "child",
    parent: { id: parent.id, rootId: parent.parent?.rootId ?? parent.id },
    agent: agent.name,
    settings: { ...parent.settings, authorizeTimeoutMs, runTimeoutMs },
    policyVersion: policy.version,
    deadline: Math.min(step.now + runTimeoutMs, parent.deadline),
    afterSeq: step.ledger.lastSeq(),
    catalog: undefined,
    outlivesConnection: undefined,
  };
  step.ledger.saveRun(child);
  return child;
}
