/** The transitions of a call that waits for people. */
import type { JsonObject } from "../protocol/json.ts";
import { approvedBy, questionOf } from "../runs/question.ts";
import type { Moment } from "../runs/store.ts";
import type { AuditNote, CallEffect, CallRecord, OpenCall, Terms, Transition } from "./call.ts";
import type { Ask } from "./decision.ts";
import type { Edit } from "./lifecycle.ts";
import { type Approval, isMet } from "./quorum.ts";

type Remark = Pick<AuditNote, "reason" | "waitedMs">;

/** Parks the call under a new id, so that no answer to an earlier question can be taken for it. */
export function ask(record: CallRecord, verdict: Ask, terms: Terms, moment: Moment): Transition {
  const { needs, askedBy, editable, rememberable } = verdict;
  const authorizationId = `auth_${moment.randomId()}`;
  const replaces = record.authorizationId;
  const question = {
    ...terms,
    ...{ authorizationId, replaces, needs, askedBy, editable, rememberable },
    askedAt: moment.now,
    announced: false,
  };
  return {
    call: { ...record, authorizationId, state: { is: "parked", question } },
    effects: [{ type: "audit", note: { ...askedNote(verdict), replaces } }],
  };
}

export function askedNote({ askedBy }: Ask): AuditNote {
  const reason = `approval is required by ${askedBy.join(", ")}`;
  return { kind: "obligation", code: "requires-approval", reason, ruleId: askedBy[0] };
}

export function announce(call: OpenCall, now: number): Transition {
  const question = { ...call.state.question, announced: true };
  return {
    call: { ...call, state: { ...call.state, question } },
    effects: [{ type: "frame", body: questionOf(call, now) }],
  };
}

export function approve(call: OpenCall, approval: Approval, remark: Remark): Transition {
  const others = call.approvals.filter(({ principalId }) => principalId !== approval.principalId);
  const { question } = call.state;
  const approvals = [...others, approval];
  const isComplete = isMet(question.needs, approvals);
  // Saying yes twice is saying it once, though the second may ask to be remembered.
  if (others.length < call.approvals.length && !isComplete) {
    return { call: approval.rememberUntil ? { ...call, approvals } : call, effects: [] };
  }

  const effects: CallEffect[] = [approvedEffect(approval, remark)];
  if (isComplete) {
    return { call: { ...call, approvals, state: { is: "approved", question } }, effects };
  }
  const next = { ...call, approvals };
  const { authorizationId } = question;
  effects.push({
    type: "frame",
    body: { type: "approval", authorizationId, approvedBy: approvedBy(next) },
  });
  return { call: next, effects };
}

/** An edit is the requester's yes to other arguments. What others said of the old ones is void. */
export function edit(
  call: OpenCall,
  approval: Approval,
  { input, inputDigest, verdict }: Edit,
  remark: Remark,
  moment: Moment,
): Transition {
  const { policyVersion, auditInput } = verdict;
  const approvals = [approval];
  const edited = { ...call, approvals, edit: { input }, inputDigest, auditInput, policyVersion };
  const { facts, refreshesFacts } = call.state.question;
  const question = { ...call.state.question, input, staleFacts: facts !== undefined };
  const { authorizationId } = question;
  const effect = approvedEffect(approval, { ...remark, code: "edited", authorizationId });
  // Nobody is asked beside stale facts: the call is decided again once its guard has sent new ones.
  if (verdict.is === "permitted" || (facts && refreshesFacts)) {
    return { call: { ...edited, state: { is: "approved", question } }, effects: [effect] };
  }
  const asked = ask(edited, verdict, question, moment);
  return { ...asked, effects: [effect, ...asked.effects] };
}

/** Takes the facts of an edited input. The requester has not seen other facts, so their yes is void. */
export function refreshFacts(call: OpenCall, facts: JsonObject, inputDigest: string): OpenCall {
  const approvals = inputDigest === call.inputDigest ? call.approvals : [];
  const question = { ...call.state.question, facts, staleFacts: false };
  return { ...call, approvals, inputDigest, state: { ...call.state, question } };
}

function approvedEffect({ principalId }: Approval, note: Omit<AuditNote, "kind">): CallEffect {
  return { type: "audit", note: { kind: "approved", approverId: principalId, ...note } };
}
