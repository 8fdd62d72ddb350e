import type { Verdict } from "../approvals/decision.ts";
import type { Approval } from "../approvals/quorum.ts";
import type { Grant } from "../protocol/approvals.ts";
import type { Identity } from "../protocol/identity.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import { activeGrants } from "./grants.ts";
import type { History } from "./history.ts";
import { identityOf } from "./identity.ts";
import type { Run } from "./run.ts";
import type { Step } from "./store.ts";

export interface Proposal {
  tool: string;
  toolCallId: string;
  input: Json;
  facts?: JsonObject;
  inputDigest: string;
  honours?: readonly string[];
}

/**
 * Everything but the policy and the totals that a verdict rests on. It is plain data, because a call
 * that involves a total is judged where the totals are kept.
 */
export interface Case extends Proposal {
  identity: Identity;
  conversationId: string;
  agent: string;
  /** The version to record if the policy cannot be read. */
  knownVersion: number;
  discovered: boolean;
  /** Absent outside a conversation, where a condition that reads it cannot be evaluated. */
  history?: History;
  grants: Grant[];
  approvals: Approval[];
  /** After a wait, a cached policy will not do. */
  fresh: boolean;
  /** Whether a permit releases the call, and so adds to the totals. */
  charging: boolean;
}

/** A step that lacks a verdict changes nothing, and returns this. It is then taken again with one. */
export interface NeedsVerdict {
  is: "needs_verdict";
  case: Case;
}

export interface Judged {
  case: Case;
  verdict: Verdict;
}

export function caseOf(
  step: Step,
  run: Run,
  { tool, toolCallId, input, facts, inputDigest, honours }: Proposal,
  stage: Pick<Case, "approvals" | "fresh" | "charging">,
): Case {
  return {
    ...{ tool, toolCallId, input, facts, inputDigest, honours },
    ...stage,
    identity: identityOf(step, run),
    conversationId: run.conversationId,
    agent: run.agent,
    knownVersion: run.policyVersion,
    discovered: run.catalog?.includes(tool) ?? false,
    history: step.ledger.history(),
    grants: activeGrants(step).filter((grant) => grant.agent === run.agent && grant.tool === tool),
  };
}

/** The verdict, unless the conversation has moved on while it was being reached. */
export function verdictFor(
  step: Step,
  current: Case,
  judged: Judged | undefined,
): Verdict | NeedsVerdict {
  if (judged && fingerprintOf(judged.case) === fingerprintOf(current)) return judged.verdict;
  return step.judgeAtOnce?.(current) ?? { is: "needs_verdict", case: current };
}

function fingerprintOf(it: Case): string {
  const { identity, inputDigest, discovered, history, approvals, fresh, charging } = it;
  const grantIds = it.grants.map(({ id }) => id);
  // `rememberUntil` moves with the clock, so a verdict would be out of date as soon as it came.
  const stage = [approvals.map(({ rememberUntil: _, ...approval }) => approval), fresh, charging];
  return JSON.stringify([identity, inputDigest, discovered, history, grantIds, stage]);
}
