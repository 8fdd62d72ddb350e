/** Holds what a check reports against the call's obligations, by the gateway's own quorum rules. */

import {
  awaitsRequester,
  type Approval as Counted,
  isMet,
  needsOf,
} from "../../core/approvals/quorum.ts";
import type { Obligation } from "../../core/protocol/decision.ts";
import type { Granted } from "./clear.ts";
import { refuse, type Visit } from "./trail.ts";

/** One for each person. A check in plain JavaScript may list anything, which counts for nothing. */
export function approvalsIn({ approvals }: Granted, requesterId: string): Counted[] {
  if (approvals === undefined) return [{ principalId: requesterId, own: true, roles: [] }];
  const byPerson = new Map<string, Counted>();
  for (const approval of Array.isArray(approvals) ? approvals : []) {
    const { principalId, roles } = approval ?? {};
    if (typeof principalId !== "string" || principalId === "") continue;
    const own = principalId === requesterId;
    byPerson.set(principalId, { principalId, own, roles: Array.isArray(roles) ? [...roles] : [] });
  }
  return [...byPerson.values()];
}

/** Whose approval is missing, if anybody's. */
export function findMissing(
  obligations: readonly Obligation[],
  approvals: readonly Counted[],
): string | undefined {
  const needs = needsOf(obligations);
  if (awaitsRequester(needs, approvals)) return "its requester";
  const short = needs.approvers.find(
    (approvers) => !isMet({ requester: false, approvers: [approvers] }, approvals),
  );
  return short && `${short.count ?? 1} with the role ${short.roles.join(" or ")}`;
}

export async function requireMet(
  visit: Visit,
  obligations: readonly Obligation[],
  approvals: readonly Counted[],
): Promise<void> {
  const missing = findMissing(obligations, approvals);
  if (missing === undefined) return;
  const reason = `this call of "${visit.tool}" lacks an approval that it needs, from ${missing}`;
  throw await refuse(visit, { code: "approval_required", reason });
}
