/** What the tenant and the webhook are told of a call. */
import {
  type Call,
  type CallEffect,
  isOpen,
  type OpenCall,
  requestBodyOf,
} from "../approvals/call.ts";
import { claimDeadlineOf } from "../approvals/deferral.ts";
import type { AuditSubject } from "../audit/event.ts";
import type { ApprovalOutcome, Notice, OpenApproval } from "../protocol/approvals.ts";
import type { ApprovalRequestFrame, FrameBody } from "../protocol/frames.ts";
import { lineageOf, type Run } from "./run.ts";

/** What a tenant's inbox is told of one request. The conversation alone decides who may answer. */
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

/** What a tenant is told when a call's outcome becomes unknown, and when it stops being so. */
export interface OutcomeEntry {
  tenantId: string;
  callId: string;
  /** Absent once it is settled. `subject` is what the audit event that settles it will need. */
  unknown?: { since: number; subject: AuditSubject };
}

export function isUnknown(call: Call | undefined): boolean {
  return call?.state.is === "released" && call.state.outcome === "unknown";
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
  if (isOpen(after) && after.state.is === "pending" && !isListedAs(before, after)) {
    entries.push({ ...addressOf(run, after), open: approvalOf(run, after, now) });
  }
  if (before && isOpen(before)) {
    const outcome = outcomeOf(before, after, effects);
    const address = addressOf(run, before);
    // It can be denied until it is claimed, so the inbox must know it for that long.
    const deadline = Math.max(
      address.deadline,
      claimDeadlineOf(after) ?? claimDeadlineOf(before) ?? 0,
    );
    if (outcome) entries.push({ ...address, deadline, outcome });
  }
  return entries;
}

function isListedAs(before: Call | undefined, after: Call): boolean {
  return (
    before?.state.is === "pending" &&
    before.authorizationId === after.authorizationId &&
    before.approvals === after.approvals &&
    before.deferred === after.deferred &&
    before.requestSeq === after.requestSeq
  );
}

/** What became of the request that was open in `before`, if this transition changed that. */
function outcomeOf(
  before: OpenCall,
  after: Call,
  effects: readonly CallEffect[],
): ApprovalOutcome | undefined {
  const { state, edit } = after;
  const edited = edit && true;
  switch (state.is) {
    case "pending": {
      const { authorizationId } = state.request;
      const isReplaced = authorizationId !== before.authorizationId;
      return isReplaced ? { status: "replaced", replacedBy: authorizationId } : undefined;
    }
    case "approved": {
      const at = claimDeadlineOf(after);
      if (before.state.is === "approved" && claimDeadlineOf(before) === at) return undefined;
      const claimBy = at === undefined ? undefined : new Date(at).toISOString();
      return { status: "approved", edited, claimBy };
    }
    case "joined":
      return undefined;
    case "claimed":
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
  const { authorizationId, needs, deadline } = state.request;
  const { agent, conversationId } = run;
  const { tenantId, principalId } = run.identity;
  const roles = [...new Set(needs.approvers.flatMap(({ roles }) => roles))];
  return { tenantId, conversationId, authorizationId, agent, principalId, deadline, roles };
}

function approvalOf(run: Run, call: OpenCall, now: number): OpenApproval {
  const { askedBy, askedAt } = call.state.request;
  return {
    ...requestFrameOf(run, call, now),
    agent: run.agent,
    principalId: run.identity.principalId,
    askedBy,
    askedAt: new Date(askedAt).toISOString(),
  };
}

/** The approval request as a frame, with the time that it has left now. */
export function requestFrameOf(run: Run, call: OpenCall, now: number): ApprovalRequestFrame {
  const { runId, callId, iteration, requestSeq, callSeq = 0 } = call;
  const position = { seq: requestSeq ?? callSeq, runId, callId, iteration, ...lineageOf(run) };
  return { ...requestBodyOf(call, now), ...position };
}

/** What the webhook is told when clients are told of an approval request, or of its outcome. */
export function noticeOf(
  run: Run,
  { tool, callId, deferral, deferred }: Call,
  body: FrameBody,
  now: number,
): Notice | undefined {
  // The bundle may have got a webhook since a deferred call's run was opened.
  if (!(run.settings.notifies || deferred) || !("authorizationId" in body)) return undefined;
  const { tenantId, principalId } = run.identity;
  const { authorizationId } = body;
  if (authorizationId === undefined) return undefined;
  const about = { authorizationId, tenantId, principalId, agent: run.agent, tool };
  const timestamp = new Date(now).toISOString();
  if (body.type === "tool_authorization") {
    const { expiresAt, approvers, replaces } = body;
    const data = { ...about, expiresAt, approvers, replaces };
    return { type: "approval.requested", timestamp, data };
  }
  if (body.type === "approval" && body.claimBy && deferral) {
    const data = { ...about, callId, resumeId: deferral.resumeId };
    return { type: "approval.granted", timestamp, data };
  }
  if (body.type !== "signal") return undefined;
  const data = { ...about, allowed: body.allowed, code: body.code };
  return { type: "approval.settled", timestamp, data };
}
