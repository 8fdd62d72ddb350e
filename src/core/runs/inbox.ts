/** What the tenant is told of a call. */
import {
  approvedBy,
  type Call,
  type CallEffect,
  isOpen,
  type OpenCall,
  requestBodyOf,
} from "../approvals/call.ts";
import { eligibleRoles } from "../approvals/decision.ts";
import { claimDeadlineOf } from "../approvals/deferral.ts";
import { awaitedOf } from "../approvals/escalation.ts";
import type { AuditSubject } from "../audit/event.ts";
import type { ApprovalOutcome, Awaited, OpenApproval } from "../protocol/approvals.ts";
import type { ApprovalRequestFrame } from "../protocol/frames.ts";
import { lineageOf, type Run } from "./run.ts";

/** What a tenant's inbox is told of one request. The conversation alone decides who may answer. */
export interface InboxEntry {
  tenantId: string;
  conversationId: string;
  authorizationId: string;
  agent: string;
  principalId: string;
  /** Whoever holds one of these may see it, as may the requester and those who are named. */
  roles: string[];
  named?: string[];
  /** Set beside `open`, except by a conversation on release 0.1.0. */
  awaited?: Awaited;
  /** Set if it is to be posted to Slack. */
  slack?: SlackDetails;
  deadline: number;
  /** Absent once it is settled or replaced. */
  open?: OpenApproval;
  /** Set in place of `open`. A conversation on release 0.1.0 sends neither. */
  outcome?: ApprovalOutcome;
}

export interface SlackDetails {
  /** Where the gateway was reached, for the link to the console. */
  origin: string;
  approvedBy: string[];
  /** Changes with each reminder or escalation. */
  chasedAt?: number;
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
    const awaited = awaitedOf(after, run.identity.principalId);
    const slack = slackDetailsOf(run, after);
    entries.push({ ...addressOf(run, after), awaited, slack, open: approvalOf(run, after, now) });
  }
  if (before && isOpen(before)) {
    const outcome = outcomeOf(before, after, effects);
    const address = addressOf(run, before);
    // It can be denied until it is claimed, so the inbox must know it for that long.
    const deadline = Math.max(
      address.deadline,
      claimDeadlineOf(after) ?? claimDeadlineOf(before) ?? 0,
    );
    const slack = slackDetailsOf(run, outcome?.status === "replaced" ? before : after);
    if (outcome) entries.push({ ...address, deadline, slack, outcome });
  }
  return entries;
}

function slackDetailsOf({ settings, origin }: Run, call: Call): SlackDetails | undefined {
  const chasedAt = isOpen(call) ? call.state.request.reminded?.at : undefined;
  return settings.postsToSlack ? { origin, approvedBy: approvedBy(call), chasedAt } : undefined;
}

function isListedAs(before: Call | undefined, after: OpenCall): boolean {
  return (
    before?.state.is === "pending" &&
    before.authorizationId === after.authorizationId &&
    before.approvals === after.approvals &&
    before.deferred === after.deferred &&
    before.state.request.reminded === after.state.request.reminded &&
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
  const { authorizationId, needs, deadline, escalatedMs } = state.request;
  const { agent, conversationId } = run;
  const { tenantId, principalId } = run.identity;
  const roles = [...new Set(needs.approvers.flatMap((it) => eligibleRoles(it, escalatedMs)))];
  const named = [...new Set(needs.approvers.flatMap(({ principals = [] }) => principals))];
  return { tenantId, conversationId, authorizationId, agent, principalId, deadline, roles, named };
}

function approvalOf(run: Run, call: OpenCall, now: number): OpenApproval {
  const { askedBy, askedAt } = call.state.request;
  return {
    ...requestFrameOf(run, call, now),
    agent: run.agent,
    principalId: run.identity.principalId,
    askedBy,
    message: run.message,
    askedAt: new Date(askedAt).toISOString(),
  };
}

/** The approval request as a frame, with the time that it has left now. */
export function requestFrameOf(run: Run, call: OpenCall, now: number): ApprovalRequestFrame {
  const { runId, callId, iteration, requestSeq, callSeq = 0 } = call;
  const position = { seq: requestSeq ?? callSeq, runId, callId, iteration, ...lineageOf(run) };
  return { ...requestBodyOf(call, now), ...position };
}
