/**
 * A call's life. Each function takes a call and something that happened, and returns the call's
 * next state with the effects that must be stored beside it.
 *
 *   submitted ─┬─ denied
 *              ├─ released ─ reported
 *              └─ parked ─┬─ denied
 *                         └─ approved ─ decided again ─ released | denied | parked again
 */
import type { Denial } from "../protocol/decision.ts";
import type { Json } from "../protocol/json.ts";
import type { Moment } from "../runs/store.ts";
import {
  type Call,
  type CallRecord,
  isOpen,
  type OpenCall,
  type Terms,
  type Transition,
} from "./call.ts";
import type { Ask, Permit, Verdict } from "./decision.ts";
import { deniedByPerson, RUN_ENDED } from "./denials.ts";
import { collect, deny, release, repeat, reported } from "./outcomes.ts";
import { announce, approve, ask, edit } from "./pending.ts";
import type { Approval } from "./quorum.ts";

export interface Edit {
  input: Json;
  inputDigest: string;
  verdict: Ask | Permit;
}

export type CallEvent =
  /** An attempt with no final reply asks about the call. It brings a verdict where one is needed. */
  | { type: "polled"; verdict?: Verdict }
  /** The question is in the inbox, so people may be told of it. */
  | { type: "listed" }
  | { type: "allowed"; approval: Approval; note?: string; edit?: Edit }
  | { type: "denied"; by: string; note?: string }
  /** The connection closed, the run ended or the deadline passed. */
  | { type: "cut_off"; denial: Denial }
  | { type: "cancelled" }
  /** Its guard has stopped polling, and has `graceMs` to come back. */
  | { type: "silent"; graceMs: number }
  | { type: "reported"; output: Json; isError: boolean };

/** A poll this soon after the last is not worth a write. */
const POLL_RESOLUTION_MS = 1000;

/** Acts on a verdict: for a new call, and again for an approved one. */
export function begin(
  record: CallRecord,
  verdict: Verdict,
  terms: Terms,
  moment: Moment,
): Transition {
  const { policyVersion, auditInput = record.auditInput } = verdict;
  const call = { ...record, policyVersion, auditInput };
  switch (verdict.is) {
    case "refused": {
      const { denial, ruleId, approverId } = verdict;
      return collect(deny(call, denial, { ruleId, approverId }));
    }
    case "asks":
      return ask(call, verdict, terms, moment);
    case "permitted":
      return release(call, verdict, terms.input);
  }
}

export function advance(call: Call, event: CallEvent, moment: Moment): Transition {
  // The clock is read before the event, so a late alarm can never let a late answer in.
  const isOfClock = event.type === "cut_off" || event.type === "silent";
  const lapse = isOpen(call) && !isOfClock ? lapseOf(call) : undefined;
  if (!lapse || moment.now < lapse.at) return apply(call, event, moment);
  const lapsed = apply(call, { type: "cut_off", denial: lapse.denial }, moment);
  return andThen(lapsed, (denied) => apply(denied, event, moment));
}

/** When, and how, an open call ends if nothing else happens to it. */
export function lapseOf({ state }: OpenCall): { at: number; denial: Denial } {
  const { deadline, onDeadline, abandonAt = Infinity } = state.question;
  return state.is === "parked" && deadline <= abandonAt
    ? { at: deadline, denial: onDeadline }
    : { at: abandonAt, denial: RUN_ENDED };
}

function apply(call: Call, event: CallEvent, moment: Moment): Transition {
  const unchanged: Transition = { call, effects: [] };
  if (event.type === "polled") return poll(call, event.verdict, moment);
  if (event.type === "reported") return reported(call, event.output, event.isError);
  // A cancelled attempt takes its refusal with it, so that a later call does not find it.
  if (!isOpen(call)) return event.type === "cancelled" ? poll(call, undefined, moment) : unchanged;
  if (event.type === "silent") return noteSilence(call, moment.now + event.graceMs);
  // Whatever happens to a question, clients hear the question first.
  if (!call.state.question.announced) {
    return andThen(announce(call, moment.now), (announced) => apply(announced, event, moment));
  }

  const waitedMs = moment.now - call.state.question.askedAt;
  const takesAnswers = call.state.is === "parked";
  switch (event.type) {
    case "listed":
      return unchanged;
    case "allowed": {
      if (!takesAnswers) return unchanged;
      const { approval, note: reason } = event;
      return event.edit
        ? edit(call, approval, event.edit, { reason, waitedMs }, moment)
        : approve(call, approval, { reason, waitedMs });
    }
    case "denied":
      if (!takesAnswers) return unchanged;
      return deny(call, deniedByPerson(event.note), { approverId: event.by, waitedMs });
    case "cut_off":
      return deny(call, event.denial, { waitedMs });
    case "cancelled":
      return collect(deny(call, RUN_ENDED, { waitedMs }));
  }
}

function poll(call: Call, verdict: Verdict | undefined, moment: Moment): Transition {
  const { state } = call;
  const { now } = moment;
  if (state.is === "denied") return collect({ call, effects: [] });
  if (state.is === "released") return repeat(call, state.repeatable ? verdict : undefined);
  const { polledAt, abandonAt } = state.question;
  const question = { ...state.question, polledAt: now, abandonAt: undefined };
  if (state.is === "approved" && verdict) return begin(call, verdict, question, moment);
  if (now - polledAt < POLL_RESOLUTION_MS && abandonAt === undefined) return { call, effects: [] };
  return { call: { ...call, state: { ...state, question } }, effects: [] };
}

function noteSilence(call: OpenCall, until: number): Transition {
  const abandonAt = Math.min(call.state.question.abandonAt ?? Infinity, until);
  const question = { ...call.state.question, abandonAt };
  return { call: { ...call, state: { ...call.state, question } }, effects: [] };
}

function andThen(first: Transition, second: (call: Call) => Transition): Transition {
  const next = second(first.call);
  return { ...next, effects: [...first.effects, ...next.effects] };
}
