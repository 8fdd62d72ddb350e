import type { Approvers, Obligation } from "../protocol/decision.ts";

/** Whose yes a call needs. Every part must be met. */
export interface Needs {
  requester: boolean;
  approvers: Approvers[];
}

export interface Approval {
  principalId: string;
  /** The requester's own. It never counts towards a quorum, whatever roles they hold. */
  own: boolean;
  /** The roles that they held when they answered. */
  roles: string[];
  /** The requester asked for this answer to be remembered, once the call is released. */
  rememberUntil?: number;
}

export function needsOf(obligations: readonly Obligation[]): Needs {
  const asked = obligations.filter((obligation) => obligation.kind === "requires-approval");
  return {
    requester: asked.some(({ approvers }) => !approvers),
    approvers: asked.flatMap(({ approvers }) => approvers ?? []),
  };
}

export function awaitsRequester(needs: Needs, approvals: readonly Approval[]): boolean {
  return needs.requester && !approvals.some(({ own }) => own);
}

export function isMet(needs: Needs, approvals: readonly Approval[]): boolean {
  const hasQuorum = (approvers: Approvers): boolean =>
    approvals.filter((approval) => countsFor(approvers, approval)).length >= (approvers.count ?? 1);
  return !awaitsRequester(needs, approvals) && needs.approvers.every(hasQuorum);
}

export function countsFor({ roles }: Approvers, approval: Approval): boolean {
  return !approval.own && approval.roles.some((role) => roles.includes(role));
}
