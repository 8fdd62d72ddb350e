/**
 * A call's state machine. Each function takes a call and an event, and returns the next state with
 * the effects that must be stored in the same transaction.
 *
 *   submitted ─┬─ denied
 *              ├─ released ─ reported
 *              └─ pending ─┬─ denied
 *                          └─ approved ─ decided again ─ released | denied | pending again
 */
import type { AuditNote } from "../audit/event.ts";
import type { Denial } from "../protocol/decision.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import type { Clock } from "../protocol/time.ts";
import {
  approvedBy,
  type Call,
  type CallEffect,
  type CallRecord,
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
  decisionNotes,
  isMet,
  type PermitDecision,
} from "./decision.ts";
import { deniedByPerson, RUN_ENDED } from "./denials.ts";
import { audit, collect, deny, release, repeat, reported } from "./outcomes.ts";

export interface DecidedEdit {
  input: Json;
  inputDigest: string;
  decision: AskDecision | PermitDecision;
}

export type CallEvent =
  /** An attempt with no final reply asks about the call. It brings a decision if one is needed. */
  | { type: "polled"; decision?: CallDecision }
  /** The inbox has the approval request, so clients may be told of it. */
  | { type: "listed" }
  | { type: "allowed"; approval: Approval; note?: string; edit?: DecidedEdit }
  | { type: "denied"; by: string; note?: string }
  /** The connection closed, the run ended or the deadline passed. */
  | { type: "aborted"; denial: Denial }
  | { type: "cancelled" }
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
  const call = { ...record, policyVersion, auditInput };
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

export function advance(call: Call, event: CallEvent, clock: Clock): Transition {
  // Expiry is checked before the event, so a late alarm can never let a late answer in.
  const isTimer = event.type === "aborted" || event.type === "silent";
  const expiry = isOpen(call) && !isTimer ? expiryOf(call) : undefined;
  if (!expiry || clock.now < expiry.at) return apply(call, event, clock);
  const expired = apply(call, { type: "aborted", denial: expiry.denial }, clock);
  return andThen(expired, (denied) => apply(denied, event, clock));
}

/** When, and how, an open call ends if nothing else happens to it. */
export function expiryOf({ state }: OpenCall): { at: number; denial: Denial } {
  const { deadline, onDeadline, abandonAt = Infinity } = state.request;
  return state.is === "pending" && deadline <= abandonAt
    ? { at: deadline, denial: onDeadline }
    : { at: abandonAt, denial: RUN_ENDED };
}

/** Takes the facts of an edited input. If they differ, nobody has seen them, so approvals are void. */
export function refreshFacts(call: OpenCall, facts: JsonObject, inputDigest: string): OpenCall {
  const approvals = inputDigest === call.inputDigest ? call.approvals : [];
  return { ...withRequest(call, { facts, staleFacts: false }), approvals, inputDigest };
}

function apply(call: Call, event: CallEvent, clock: Clock): Transition {
  const unchanged: Transition = { call, effects: [] };
  if (event.type === "polled") return poll(call, event.decision, clock);
  if (event.type === "reported") return reported(call, event.output, event.isError);
  // A cancelled attempt collects its denial, so that the same call made later is a new one.
  if (!isOpen(call)) return event.type === "cancelled" ? poll(call, undefined, clock) : unchanged;
  const { announced, askedAt, abandonAt = Infinity } = call.state.request;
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
    case "allowed": {
      if (!takesAnswers) return unchanged;
      const note = { ...approvedNote(event.approval), reason: event.note, waitedMs };
      return event.edit
        ? edit(call, event.approval, event.edit, note, clock)
        : approve(call, event.approval, note);
    }
    case "denied":
      if (!takesAnswers) return unchanged;
      return deny(call, deniedByPerson(event.note), { approverId: event.by, waitedMs });
    case "aborted":
      return deny(call, event.denial, { waitedMs });
    case "cancelled":
      return collect(deny(call, RUN_ENDED, { waitedMs }));
  }
}

function poll(call: Call, decision: CallDecision | undefined, clock: Clock): Transition {
  const { state } = call;
  const { now } = clock;
  if (state.is === "denied") return collect({ call, effects: [] });
  if (state.is === "released") return repeat(call, state.repeatable ? decision : undefined);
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
  const { needs, askedBy, editable, rememberable } = decision;
  const authorizationId = `auth_${clock.randomId()}`;
  const replaces = record.authorizationId;
  const request = {
    ...base,
    ...{ authorizationId, replaces, needs, askedBy, editable, rememberable },
    askedAt: clock.now,
    announced: false,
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

function approve(call: OpenCall, approval: Approval, note: AuditNote): Transition {
  const others = call.approvals.filter(({ principalId }) => principalId !== approval.principalId);
  const { request } = call.state;
  const approvals = [...others, approval];
  const next = { ...call, approvals };
  if (isMet(request.needs, approvals)) {
    return { call: { ...next, state: { is: "approved", request } }, effects: [audit(note)] };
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
  { input, inputDigest, decision }: DecidedEdit,
  note: AuditNote,
  clock: Clock,
): Transition {
  const { policyVersion, auditInput } = decision;
  const approvals = [approval];
  const edited = { ...call, approvals, edit: { input }, inputDigest, auditInput, policyVersion };
  const { facts, refreshesFacts, authorizationId } = call.state.request;
  const request = { ...call.state.request, input, staleFacts: facts !== undefined };
  const effect = audit({ ...note, code: "edited", authorizationId });
  // Nobody is shown stale facts: the call is decided again once its guard has sent new ones.
  if (decision.is === "permitted" || (facts && refreshesFacts)) {
    return { call: { ...edited, state: { is: "approved", request } }, effects: [effect] };
  }
  const asked = ask(edited, decision, request, clock);
  return { ...asked, effects: [effect, ...asked.effects] };
}

function andThen(first: Transition, second: (call: Call) => Transition): Transition {
  const next = second(first.call);
  return { ...next, effects: [...first.effects, ...next.effects] };
}
