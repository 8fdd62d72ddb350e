/** How the console and Slack put an approval request into words. */

import type { ApprovalOutcome } from "./approvals.ts";
import { type Approvers, type Denial, type DenialCode, describeEligible } from "./decision.ts";
import type { ApprovalRequestBody, Repeats } from "./frames.ts";
import { escapeHidden } from "./hidden-characters.ts";

const DENIALS: Partial<Record<DenialCode, string>> = {
  denied_by_person: "Denied by a person",
  timeout: "Expired",
  connection_closed: "Cancelled: the requester left",
  run_ended: "Cancelled: its run ended",
  unclaimed: "Approved, but never claimed",
  paused: "Stopped by a pause",
  no_permission: "Refused by policy",
  restricted: "Refused by policy",
};

/** The inbox learns only of the release. Whether the tool then succeeded is in the audit log. */
export function describeOutcome(outcome: ApprovalOutcome, reader?: string): string {
  switch (outcome.status) {
    case "approved":
      if (outcome.claimBy) return `${outcome.edited ? "Edited" : "Approved"}, waiting to run`;
      return `${outcome.edited ? "Edited" : "Approved"}, not yet released`;
    case "released":
      return outcome.edited ? "Released to run, as edited" : "Released to run";
    case "denied": {
      const { code, deniedBy } = outcome;
      if (deniedBy === undefined) return DENIALS[code] ?? `Refused: ${code}`;
      return `Denied by ${deniedBy === reader ? "you" : escapeHidden(deniedBy)}`;
    }
    case "replaced":
      return "Replaced";
  }
}

export const EARLIER_CALL: Record<Repeats["outcome"], string> = {
  succeeded: "The same call has already run, and succeeded. Allowing this does it a second time.",
  failed: "The same call has already run, and failed.",
  unknown:
    "The same call was released before, and nobody knows whether it ran. Allowing this may do it twice.",
};

/** Whose approvals a request needs, one entry for the requester and one for each quorum. */
export function describeNeeds(
  {
    approvers = [],
    asksRequester = true,
  }: Pick<ApprovalRequestBody, "approvers" | "asksRequester">,
  requester: string,
): string[] {
  return [...(asksRequester ? [requester] : []), ...approvers.map(describeQuorum)];
}

function describeQuorum(approvers: Approvers): string {
  const { count = 1 } = approvers;
  return `${count} ${count === 1 ? "other" : "others"} ${describeEligible(approvers)}`;
}

/** With one full stop, since a policy's reason may bring its own. */
export function asSentence(text: string): string {
  return /[.!?…]$/.test(text) ? text : `${text}.`;
}

const FOR_A_PERSON: Partial<Record<DenialCode, string>> = {
  timeout: "nobody answered in time",
  unclaimed: "it was approved, but the agent did not come back to run it in time",
};

/** A denial's reason is written for the model, and spells a duration as `5m0s`. */
export function describeDenial({ code, reason = "" }: Partial<Denial>): string {
  return (code && FOR_A_PERSON[code]) ?? reason;
}
