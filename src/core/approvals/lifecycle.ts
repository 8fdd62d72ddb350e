/**
 * A call's state machine. Each function takes a call and an event, and returns the next state with
 * the effects that must be stored in the same transaction.
 *
 *   submitted ─┬─ denied
 *              ├─ released ─ reported | outcome unknown
 *              └─ pending ─┬─ denied
 *                          └─ approved ─ decided again ─ released | claimed | denied | pending again
 *
 * A pending or approved call may be deferred. It then outlives its run, and only a claim releases it.
 */
import type { AuditNote } from "../audit/event.ts";
import type { Denial } from "../protocol/decision.ts";
import type { Repeats } from "../protocol/frames.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import { TIMING } from "../protocol/limits.ts";
import type { Clock } from "../protocol/time.ts";
import {
  type ApprovalRequest,
  approvedBy,
  type Call,
  type CallEffect,
  type CallRecord,
  type CallRef,
  isAwaited,
  isOpen,
  type OpenCall,
  type RequestBase,
  requestBodyOf,
  type Transition,
  withRequest,
} from "./call.ts";
import {
  type Approval,
  type AskDecision,
  approvedNote,
  type CallDecision,
  countsFor,
  decisionNotes,
  isMet,
  type PermitDecision,
} from "./decision.ts";
import { claimDeadlineOf, defer, deferredReply, offerForClaim } from "./deferral.ts";
import { ALREADY_RELEASED, deniedByPerson, RUN_ENDED, unclaimed } from "./denials.ts";
import { chase } from "./escalation.ts";
import { audit, collect, deniedResult, deny, release, repeat, reported } from "./outcomes.ts";

export interface Edit {
  input: Json;
  inputDigest: string;
  contentDigest: string;
}

export interface DecidedEdit extends Edit {
  decision: AskDecision | PermitDecision;
  /** The editor's own, unless it is void. */
  approvals: Approval[];
  repeats: Repeats | undefined;
}

export type CallEvent =
  /** An attempt with no final reply asks about the call. It brings a decision if one is needed. */
  | { type: "polled"; decision?: CallDecision }
  /** An attempt asks about the approved call, but cannot take its release yet. */
  | { type: "held" }
  /** The inbox has the approval request, so clients may be told of it. */
  | { type: "listed" }
  | { type: "allowed"; approval: Approval; note?: string; via?: string; edit?: DecidedEdit }
  | { type: "denied"; by: string; note?: string; via?: string }
  /** It is time to escalate the request, or to remind its approvers. */
  | { type: "overdue" }
  /** The connection closed, or the run was ended. A deferred call is not affected. */
  | { type: "aborted"; denial: Denial }
  /** Its deadline passed, or it can never run. This ends a deferred call too. */
  | { type: "expired"; denial: Denial }
  | { type: "cancelled" }
  /** Its caller has waited long enough, or is gone. The call is deferred if it can be, or else denied. */
  | { type: "left"; denial?: Denial }
  | { type: "claimed"; by: CallRef }
  /** Its guard has stopped polling, and has `graceMs` to come back. */
  | { type: "silent"; graceMs: number }
  | { type: "reported"; output: Json; isError: boolean };

/** A poll this soon after the last is not worth a write. */
const POLL_RESOLUTION_MS = 1000;

/** Acts on a decision: for a new call, and again for an approved one. */
export function begin(
  record: CallRecord,
  decision: CallDecision,
  base: RequestBase,
  clock: Clock,
): Transition {
  const { policyVersion, auditInput = record.auditInput } = decision;
  // A denial may come with no evaluation. Any other decision's summary is that of the present facts.
  const summary = decision.summary ?? (decision.is === "refused" ? record.summary : undefined);
  const approvals = approvalsAfter(decision) ?? record.approvals;
  const call = { ...record, policyVersion, auditInput, summary, approvals };
  switch (decision.is) {
    case "refused": {
      const { denial, ruleId, approverId } = decision;
      return collect(deny(call, denial, { ruleId, approverId }));
    }
    case "asks":
      return ask(call, decision, base, clock);
    case "permitted":
      return release(call, decision, base.input);
  }
}

/** An approver who has lost their role is no longer listed as one. */
function approvalsAfter(decision: CallDecision): Approval[] | undefined {
  if (decision.is !== "asks") return decision.approvals;
  const { approvers } = decision.needs;
  return decision.approvals?.filter((it) => it.own || approvers.some((of) => countsFor(of, it)));
}

const TIMERS: readonly CallEvent["type"][] = ["aborted", "expired", "left", "silent"];

export function advance(call: Call, event: CallEvent, clock: Clock): Transition {
  // Expiry is checked before the event, so a late alarm can never let a late answer in.
  const expiry = isOpen(call) && !TIMERS.includes(event.type) ? expiryOf(call) : undefined;
  if (!expiry || clock.now < expiry.at) return offerForClaim(apply(call, event, clock), clock.now);
  return andThen(advance(call, expiry.event, clock), (next) => advance(next, event, clock));
}

/** What next happens to an open call if nobody touches it, and when. */
export function expiryOf(call: OpenCall): { at: number; event: CallEvent } {
  const { state, deferral } = call;
  const claimBy = claimDeadlineOf(call);
  if (deferral && claimBy !== undefined) {
    return { at: claimBy, event: { type: "expired", denial: unclaimed(deferral.claimTimeoutMs) } };
  }
  const { deadline, onDeadline, abandonAt = Infinity } = state.request;
  const leavesAt = Math.min(abandonAt, defersAt(call));
  return state.is === "pending" && deadline <= leavesAt
    ? { at: deadline, event: { type: "expired", denial: onDeadline } }
    : { at: leavesAt, event: { type: "left" } };
}

function defersAt({ deferral, deferred, state }: OpenCall): number {
  const { announced, approvedAt, polledAt, heldAt } = state.request;
  if (!deferral || deferred || !announced) return Infinity;
  if (approvedAt === undefined) return deferral.at;
  if (heldAt !== undefined) return heldAt + TIMING.silentGuardMs;
  // While its release is postponed, a caller that keeps asking waits as long as it would for an answer.
  const { releaseWindowMs } = TIMING;
  return Math.max(approvedAt + releaseWindowMs, Math.min(polledAt + releaseWindowMs, deferral.at));
}

/** Takes the call's current facts. If they differ, nobody has seen them, so approvals are void. */
export function refreshFacts(
  call: OpenCall,
  facts: JsonObject | undefined,
  inputDigest: string,
): OpenCall {
  const approvals = inputDigest === call.inputDigest ? call.approvals : [];
  const { contentDigest = call.inputDigest } = call;
  const refreshed = withRequest(call, { facts, staleFacts: false });
  return { ...refreshed, approvals, inputDigest, contentDigest };
}

function apply(call: Call, event: CallEvent, clock: Clock): Transition {
  const unchanged: Transition = { call, effects: [] };
  if (event.type === "polled") return poll(call, event.decision, clock);
  if (event.type === "reported") return reported(call, event.output, event.isError);
  const isAboutCaller = ["aborted", "cancelled", "left", "silent"].includes(event.type);
  // The request is not a joined caller's to end, so that caller can only leave it.
  if (call.state.is === "joined") return isAboutCaller && isAwaited(call) ? defer(call) : unchanged;
  if (!isOpen(call) || (call.deferred && isAboutCaller)) {
    // A cancelled attempt collects its reply, so that the same call made later is a new one.
    return event.type === "cancelled" ? poll(call, undefined, clock) : unchanged;
  }
  const { announced, askedAt, abandonAt = Infinity } = call.state.request;
  if (event.type === "left") {
    // Nobody can answer a request that the inbox does not have yet, so that one is not deferred.
    const canDefer = call.deferral !== undefined && announced;
    const { denial = RUN_ENDED } = event;
    return canDefer ? defer(call) : apply(call, { type: "aborted", denial }, clock);
  }
  if (event.type === "silent") {
    const until = Math.min(abandonAt, clock.now + event.graceMs);
    return { call: withRequest(call, { abandonAt: until }), effects: [] };
  }
  // Clients always get the approval request before its outcome.
  if (!announced) return andThen(announce(call, clock), (next) => apply(next, event, clock));

  const waitedMs = clock.now - askedAt;
  const takesAnswers = call.state.is === "pending";
  switch (event.type) {
    case "listed":
      return unchanged;
    case "held": {
      const { now } = clock;
      const held = withRequest(call, { heldAt: now, polledAt: now, abandonAt: undefined });
      return { call: held, effects: [] };
    }
    case "overdue":
      return takesAnswers ? chase(call, clock.now) : unchanged;
    case "allowed": {
      if (!takesAnswers) return unchanged;
      const note = {
        ...approvedNote(event.approval),
        reason: event.note,
        via: event.via,
        waitedMs,
      };
      return event.edit
        ? edit(call, event.approval, event.edit, note, clock)
        : approve(call, event.approval, note, clock);
    }
    case "denied":
      if (!takesAnswers && !call.deferral) return unchanged;
      return deny(call, deniedByPerson(event.note), {
        approverId: event.by,
        via: event.via,
        waitedMs,
      });
    case "aborted":
    case "expired":
      return deny(call, event.denial, { waitedMs });
    case "claimed":
      return {
        call: { ...call, state: { is: "claimed", by: event.by } },
        effects: deniedResult(call, ALREADY_RELEASED),
      };
    case "cancelled":
      return collect(deny(call, RUN_ENDED, { waitedMs }));
  }
}

function poll(call: Call, decision: CallDecision | undefined, clock: Clock): Transition {
  const { state } = call;
  const { now } = clock;
  if (state.is === "denied") return collect({ call, effects: [] });
  if (state.is === "released") return repeat(call, state.repeatable ? decision : undefined);
  if (state.is === "claimed") return repeat(call, undefined);
  if (state.is === "joined") return { call, effects: [] };
  if (call.deferred) return { call, effects: [], reply: deferredReply({ ...call, state }) };
  const { polledAt, abandonAt } = state.request;
  const request = { ...state.request, polledAt: now, abandonAt: undefined };
  if (state.is === "approved" && decision) return begin(call, decision, request, clock);
  if (now - polledAt < POLL_RESOLUTION_MS && abandonAt === undefined) return { call, effects: [] };
  return { call: { ...call, state: { ...state, request } }, effects: [] };
}

/** Each request gets a new id, so that an answer to an earlier one cannot count for it. */
function ask(
  record: CallRecord,
  decision: AskDecision,
  base: RequestBase,
  clock: Clock,
): Transition {
  const { needs, askedBy, editable, editableByApprovers, rememberable } = decision;
  const authorizationId = `auth_${clock.randomId()}`;
  const replaces = record.authorizationId;
  const request = {
    ...base,
    ...{ authorizationId, replaces, needs, askedBy, editable, editableByApprovers, rememberable },
    recalled: decision.recalled,
    askedAt: clock.now,
    announced: false,
    escalatedMs: undefined,
    reminded: undefined,
    approvedAt: undefined,
    heldAt: undefined,
    claimable: undefined,
  };
  return {
    call: { ...record, authorizationId, state: { is: "pending", request } },
    effects: decisionNotes(decision).map((note) => audit({ ...note, replaces })),
  };
}

function announce(call: OpenCall, { now }: Clock): Transition {
  const body = requestBodyOf(call, now);
  return { call: withRequest(call, { announced: true }), effects: [{ type: "frame", body }] };
}

function approve(call: OpenCall, approval: Approval, note: AuditNote, clock: Clock): Transition {
  const others = call.approvals.filter(({ principalId }) => principalId !== approval.principalId);
  const { request } = call.state;
  const approvals = [...others, approval];
  const next = { ...call, approvals };
  if (isMet(request.needs, approvals)) {
    return { call: asApproved(next, request, clock), effects: [audit(note)] };
  }
  // A second approval by the same person changes nothing, except that it may ask to be remembered.
  if (others.length < call.approvals.length) {
    return { call: approval.rememberUntil ? next : call, effects: [] };
  }
  const { authorizationId } = request;
  const progress: CallEffect = {
    type: "frame",
    body: { type: "approval", authorizationId, approvedBy: approvedBy(next) },
  };
  return { call: next, effects: [audit(note), progress] };
}

/** An edit approves other arguments, so every approval of the old ones is void. */
function edit(
  call: OpenCall,
  approval: Approval,
  { input, inputDigest, contentDigest, decision, approvals, repeats }: DecidedEdit,
  note: AuditNote,
  clock: Clock,
): Transition {
  const { policyVersion, auditInput, summary, recalled } = decision;
  const change = { edit: { input }, editedBy: editorOf(approval), auditInput, summary };
  const digests = {
    inputDigest,
    contentDigest: call.contentDigest ?? call.inputDigest,
    editedContentDigest: contentDigest,
  };
  const edited = { ...call, ...digests, ...change, approvals, policyVersion };
  const { facts, refreshesFacts, authorizationId } = call.state.request;
  const staleFacts = facts !== undefined;
  const request = { ...call.state.request, input, recalled, repeats, staleFacts };
  const effect = audit({ ...note, code: "edited", authorizationId });
  // Nobody is shown stale facts: the call is decided again once its guard has sent new ones.
  if (decision.is === "permitted" || (facts && refreshesFacts)) {
    return { call: asApproved(edited, request, clock), effects: [effect] };
  }
  const asked = ask(edited, decision, request, clock);
  return { ...asked, effects: [effect, ...asked.effects] };
}

/** Undefined for the requester, whose own edit needs nobody's consent. */
export function editorOf({ own, principalId }: Approval): string | undefined {
  return own ? undefined : principalId;
}

function asApproved(call: CallRecord, request: ApprovalRequest, { now }: Clock): OpenCall {
  return { ...call, state: { is: "approved", request: { ...request, approvedAt: now } } };
}

function andThen(first: Transition, second: (call: Call) => Transition): Transition {
  const next = second(first.call);
  return { ...next, effects: [...first.effects, ...next.effects] };
}
