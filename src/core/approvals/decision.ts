/**
 * What the policy says of one call, and what the audit log is told of that.
 * A decision crosses RPC between objects, so its field names are a released format.
 */
import type { AuditNote, AuditSubject } from "../audit/event.ts";
import type { RecalledFact } from "../facts/recall.ts";
import type { CallDescription } from "../policy/input.ts";
import type { Charge } from "../policy/totals.ts";
import {
  type Approvers,
  type Denial,
  describeEligible,
  type Obligation,
  type ToolEffect,
} from "../protocol/decision.ts";
import type { OutcomeSettlement } from "../protocol/outcomes.ts";
import { parseDuration } from "../protocol/time.ts";
import { notHonoured } from "./denials.ts";

interface Decided extends CallDescription {
  policyVersion: number;
  ruleId?: string;
  /** The approvals that it was made on, if their roles were checked again or its facts have changed. */
  approvals?: Approval[];
  /** The tool's declared facts, as it was made on them. */
  recalled?: RecalledFact[];
}

export interface DenyDecision extends Decided {
  is: "refused";
  denial: Denial;
  /** The person whose message steered the run away from this call. */
  approverId?: string;
}

/** The call needs at least one more approval. */
export interface AskDecision extends Decided {
  is: "asks";
  needs: RequiredApprovals;
  /** The ids of the rules that require approval. */
  askedBy: readonly string[];
  /** All of the call's obligations, the approvals included. */
  obligations: Obligation[];
  editable: boolean;
  editableByApprovers?: boolean;
  rememberable: boolean;
}

export interface PermitDecision extends Decided {
  is: "permitted";
  /** `write` is for an action on a resource that is not a declared tool. */
  effect: ToolEffect | "write";
  untrusted: boolean;
  /** Set if the tool's entry has `match`: the name of that entry. */
  toolId?: string;
  /** Some fact is taken from the tool, so its result is kept. */
  isSource?: true;
  /** What the enforcement point still has to carry out. */
  obligations: Obligation[];
  charges: Charge[];
  /** The remembered answer that stands in for the requester's, and who gave it. */
  grantId?: string;
  grantedBy?: string;
  /** In observe mode: the decision that enforcement would have made. */
  observed?: CallDecision;
}

export type CallDecision = DenyDecision | AskDecision | PermitDecision;

/** Whose approval a call needs. Every part must be met. */
export interface RequiredApprovals {
  requester: boolean;
  approvers: Approvers[];
}

/** One person's approval of a call. */
export interface Approval {
  principalId: string;
  /** The requester's own. It never counts towards a quorum, whatever roles they hold. */
  own: boolean;
  /** The roles that they held when they answered. */
  roles: string[];
  /** The roles in their token. If set, their membership is read again before the release. */
  claimedRoles?: string[];
  /** How far the request had been escalated by then: the `after` of its last step. */
  escalatedMs?: number;
  /** The requester asked for this answer to be remembered, once the call is released. */
  rememberUntil?: number;
}

export function denyDecision(denial: Denial, policyVersion: number, ruleId?: string): DenyDecision {
  return { is: "refused", denial, ruleId, policyVersion };
}

export function permitDecision(
  effect: PermitDecision["effect"],
  allowed: { obligations: readonly Obligation[]; policyVersion: number; ruleId?: string },
): PermitDecision {
  const { policyVersion, ruleId } = allowed;
  const obligations = [...allowed.obligations];
  return {
    is: "permitted",
    effect,
    untrusted: false,
    obligations,
    charges: [],
    policyVersion,
    ruleId,
  };
}

/** Turns a decision into a denial, and keeps what its audit event needs. */
export function overrule(decision: CallDecision, denial: Denial): DenyDecision {
  const { policyVersion, auditInput, summary } = decision;
  return { ...denyDecision(denial, policyVersion), auditInput, summary };
}

export function auditFieldsOf(call: CallDescription): Pick<AuditSubject, "input" | "summary"> {
  return { input: call.auditInput, summary: call.summary };
}

/** Whether the policy or the totals could not be read. Trying again may succeed. */
export function isOutage(decision: CallDecision): boolean {
  return decision.is === "refused" && decision.denial.code === "unavailable";
}

export function isPaused(decision: CallDecision): boolean {
  return decision.is === "refused" && decision.denial.code === "paused";
}

/** An outage or a pause does not cost a call its approval: it can be released once that is over. */
export function isPostponed(decision: CallDecision): boolean {
  return isOutage(decision) || isPaused(decision);
}

export function requiredApprovals(obligations: readonly Obligation[]): RequiredApprovals {
  const asked = obligations.filter((obligation) => obligation.kind === "requires-approval");
  return {
    requester: asked.some(({ approvers }) => !approvers),
    approvers: asked.flatMap(({ approvers }) => approvers ?? []),
  };
}

export function awaitsRequester(needs: RequiredApprovals, approvals: readonly Approval[]): boolean {
  return needs.requester && !approvals.some(({ own }) => own);
}

/** The roles that may answer, once a request has been escalated so far. */
export function eligibleRoles({ roles, escalate = [] }: Approvers, escalatedMs = 0): string[] {
  const reached = escalate.filter(({ after }) => (parseDuration(after) ?? Infinity) <= escalatedMs);
  return [...roles, ...reached.flatMap((step) => step.roles)];
}

export function countsFor(approvers: Approvers, approval: Approval): boolean {
  if (approval.own) return false;
  if (approvers.principals?.includes(approval.principalId)) return true;
  const eligible = eligibleRoles(approvers, approval.escalatedMs);
  return approval.roles.some((role) => eligible.includes(role));
}

/** The quorums that are not met yet. */
export function openQuorums(needs: RequiredApprovals, approvals: readonly Approval[]): Approvers[] {
  return needs.approvers.filter(
    (approvers) =>
      approvals.filter((approval) => countsFor(approvers, approval)).length <
      (approvers.count ?? 1),
  );
}

/** Whose approval is still missing, in words. Undefined once all are given. */
export function findMissing(
  needs: RequiredApprovals,
  approvals: readonly Approval[],
): string | undefined {
  if (awaitsRequester(needs, approvals)) return "its requester";
  const [short] = openQuorums(needs, approvals);
  return short && `${short.count ?? 1} ${describeEligible(short)}`;
}

export function isMet(needs: RequiredApprovals, approvals: readonly Approval[]): boolean {
  return findMissing(needs, approvals) === undefined;
}

/** Lets a permit stand only if its obligations can be carried out and its approvals are given. */
export function checkObligations(
  permitted: PermitDecision,
  call: { tool: string; honours?: readonly string[]; approvals: readonly Approval[] },
): CallDecision {
  const { tool, honours = [], approvals } = call;
  const { obligations, policyVersion, ruleId } = permitted;
  const remaining = obligations.filter(({ kind }) => kind !== "requires-approval");
  const unmet = remaining.find(({ kind }) => !honours.includes(kind));
  if (unmet) return denyDecision(notHonoured(tool, unmet.kind), policyVersion);

  const needs = requiredApprovals(obligations);
  if (isMet(needs, approvals)) return { ...permitted, obligations: remaining };
  const options = { askedBy: [], editable: false, rememberable: false };
  return { is: "asks", needs, obligations, policyVersion, ruleId, ...options };
}

/** The audit notes for acting on a decision. */
export function decisionNotes(
  decision: CallDecision,
  approvals: readonly Approval[] = [],
): AuditNote[] {
  switch (decision.is) {
    case "refused": {
      const { denial, ruleId, approverId } = decision;
      return [{ kind: "denied", code: denial.code, reason: denial.reason, ruleId, approverId }];
    }
    case "asks": {
      const reason = `approval is required by ${decision.askedBy.join(", ")}`;
      const ruleId = decision.askedBy[0];
      return [{ kind: "obligation", code: "requires-approval", reason, ruleId }];
    }
    case "permitted":
      return releaseNotes(decision, approvals.at(-1)?.principalId ?? decision.grantedBy);
  }
}

function releaseNotes(permit: PermitDecision, approverId: string | undefined): AuditNote[] {
  const { effect, ruleId, grantId, grantedBy, observed } = permit;
  if (observed?.is === "permitted") return releaseNotes(observed, approverId);
  const notes = observed ? decisionNotes(observed) : permit.obligations.map(obligationNote);
  if (grantId) {
    const reason = `by ${grantId}`;
    notes.unshift({ kind: "approved", code: "remembered", reason, approverId: grantedBy });
  }
  if (effect !== "read") notes.push({ kind: "allowed_write", code: effect, ruleId, approverId });
  return notes;
}

function obligationNote(obligation: Obligation): AuditNote {
  const reason =
    obligation.kind === "redact" ? `${obligation.fields.join(", ")} must be removed` : undefined;
  return { kind: "obligation", code: obligation.kind, reason };
}

export function approvedNote({ principalId }: Approval): AuditNote {
  return { kind: "approved", approverId: principalId };
}

export function executedNote(isError: boolean): AuditNote {
  return { kind: "executed", code: isError ? "failed" : "succeeded" };
}

export const UNKNOWN_OUTCOME_NOTE: AuditNote = {
  kind: "outcome_unknown",
  reason: "this call was released and its result never came; it may have run",
};

export function settledNote({ outcome, note }: OutcomeSettlement, by: string): AuditNote {
  return { kind: "executed", code: outcome, reason: note, approverId: by };
}

/** What an audit event has as `observed`. */
export function observedFlag(decision: CallDecision): true | undefined {
  return decision.is === "permitted" && decision.observed ? true : undefined;
}
