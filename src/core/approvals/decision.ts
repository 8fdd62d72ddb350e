import type { Charge } from "../policy/totals.ts";
import type { Denial, Obligation, ToolEffect } from "../protocol/decision.ts";
import type { JsonObject } from "../protocol/json.ts";
import type { Needs } from "./quorum.ts";

interface Decided {
  policyVersion: number;
  auditInput?: JsonObject;
}

export interface Refusal extends Decided {
  is: "refused";
  denial: Denial;
  ruleId?: string;
  /** The person whose message steered the run away from this call. */
  approverId?: string;
}

/** The call may run once somebody has said yes who has not yet. */
export interface Ask extends Decided {
  is: "asks";
  needs: Needs;
  /** The ids of the rules that ask. */
  askedBy: readonly string[];
  editable: boolean;
  rememberable: boolean;
}

export interface Permit extends Decided {
  is: "permitted";
  effect: ToolEffect;
  untrusted: boolean;
  ruleId?: string;
  /** What is left for the guard to do. */
  obligations: Obligation[];
  charges: Charge[];
  /** The remembered answer that stands in for the requester's. */
  grantId?: string;
  grantedBy?: string;
  /** In observe mode: what would have been said. */
  observed?: Verdict;
}

/** What the policy says of one call, at one moment. */
export type Verdict = Refusal | Ask | Permit;

export function refusal(denial: Denial, policyVersion: number, ruleId?: string): Refusal {
  return { is: "refused", denial, ruleId, policyVersion };
}

/** The policy or the totals could not be read. That may pass. */
export function isOutage(verdict: Verdict): boolean {
  return verdict.is === "refused" && verdict.denial.code === "unavailable";
}
