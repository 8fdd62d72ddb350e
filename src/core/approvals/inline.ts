/** The pipeline within one request, for an enforcement point that has no conversation to store a call. */
import type { AuditNote } from "../audit/event.ts";
import type { Denial } from "../protocol/decision.ts";
import {
  type Approval,
  type AskDecision,
  approvedNote,
  type CallDecision,
  type DenyDecision,
  decisionNotes,
  findMissing,
  overrule,
  type PermitDecision,
} from "./decision.ts";
import { approvalMissing } from "./denials.ts";

export interface InlineEnforcementPoint {
  tool: string;
  /** Decides the call, given who has approved it. */
  evaluate(approvals: Approval[]): Promise<CallDecision>;
  /** Collects approvals, or says why the call is denied. */
  ask(decision: AskDecision): Promise<Approval[] | Denial>;
  /** The call is released only after this resolves. */
  audit(notes: AuditNote[], decision: CallDecision): Promise<void>;
}

export async function enforceInline(
  point: InlineEnforcementPoint,
): Promise<PermitDecision | DenyDecision> {
  const first = await point.evaluate([]);
  if (first.is !== "asks") return settle(point, first, []);

  const answer = await point.ask(first);
  if (!Array.isArray(answer)) {
    return settle(point, { ...overrule(first, answer), ruleId: first.askedBy[0] }, []);
  }
  await point.audit(answer.map(approvedNote), first);

  // Decided again, since the policy or a role can change during the wait.
  const second = await point.evaluate(answer);
  if (second.is !== "asks") return settle(point, second, answer);
  const denial = approvalMissing(point.tool, findMissing(second.needs, answer));
  return settle(point, overrule(second, denial), answer);
}

async function settle<Decision extends CallDecision>(
  point: InlineEnforcementPoint,
  decision: Decision,
  approvals: Approval[],
): Promise<Decision> {
  await point.audit(decisionNotes(decision, approvals), decision);
  return decision;
}
