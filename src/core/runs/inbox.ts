import { type Call, type CallEffect, isOpen, type OpenCall } from "../approvals/call.ts";
import type { ApprovalOutcome, OpenApproval } from "../protocol/approvals.ts";
import { questionFrameOf } from "./question.ts";
import type { Run } from "./run.ts";

/** What a tenant's inbox is told of one question. The conversation alone decides who may answer. */
export interface InboxEntry {
  tenantId: string;
  conversationId: string;
  authorizationId: string;
  agent: string;
  principalId: string;
  /** Whoever holds one of these may see it, as may the requester. */
  roles: string[];
  deadline: number;
  /** Absent once it is settled or replaced. */
  open?: OpenApproval;
  /** Set in place of `open`. A conversation on release 0.1.0 sends neither. */
  outcome?: ApprovalOutcome;
}

/** How the inbox must change when a call goes from one state to the next. */
export function inboxChanges(
  run: Run,
  before: Call | undefined,
  after: Call,
  now: number,
  effects: readonly CallEffect[] = [],
): InboxEntry[] {
  const entries: InboxEntry[] = [];
  if (isOpen(after) && after.state.is === "parked" && !isListedAs(before, after)) {
    entries.push({ ...addressOf(run, after), open: approvalOf(run, after, now) });
  }
  if (before && isOpen(before)) {
    const outcome = outcomeOf(before, after, effects);
    if (outcome) entries.push({ ...addressOf(run, before), outcome });
  }
  return entries;
}

function isListedAs(before: Call | undefined, after: Call): boolean {
  return (
    before?.state.is === "parked" &&
    before.authorizationId === after.authorizationId &&
    before.approvals === after.approvals &&
    before.questionSeq === after.questionSeq
  );
}

/** What became of the request that was open in `before`, if this transition changed that. */
function outcomeOf(
  before: OpenCall,
  { state, edit }: Call,
  effects: readonly CallEffect[],
): ApprovalOutcome | undefined {
  const edited = edit && true;
  switch (state.is) {
    case "parked": {
      const { authorizationId } = state.question;
      const isReplaced = authorizationId !== before.authorizationId;
      return isReplaced ? { status: "replaced", replacedBy: authorizationId } : undefined;
    }
    case "approved":
      return before.state.is === "approved" ? undefined : { status: "approved", edited };
    case "released":
      return { status: "released", edited };
    case "denied":
      return { status: "denied", code: state.denial.code, deniedBy: deniedBy(effects) };
  }
}

function deniedBy(effects: readonly CallEffect[]): string | undefined {
  const notes = effects.flatMap((effect) => (effect.type === "audit" ? effect.note : []));
  return notes.find(({ kind }) => kind === "denied")?.approverId;
}

function addressOf(run: Run, { state }: OpenCall): InboxEntry {
  const { authorizationId, needs, deadline } = state.question;
  const { agent, conversationId } = run;
  const { tenantId, principalId } = run.identity;
  const roles = [...new Set(needs.approvers.flatMap(({ roles }) => roles))];
  return { tenantId, conversationId, authorizationId, agent, principalId, deadline, roles };
}

function approvalOf(run: Run, call: OpenCall, now: number): OpenApproval {
  const { askedBy, askedAt } = call.state.question;
  return {
    ...questionFrameOf(run, call, now),
    agent: run.agent,
    principalId: run.identity.principalId,
    askedBy,
    askedAt: new Date(askedAt).toISOString(),
  };
}
