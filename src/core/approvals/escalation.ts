/** Whom a pending request waits for, and what happens while they do not answer. */
import type { Awaited } from "../protocol/approvals.ts";
import { LIMITS } from "../protocol/limits.ts";
import { parseDuration } from "../protocol/time.ts";
import { approvedBy, type OpenCall, type Transition, withRequest } from "./call.ts";
import { awaitsRequester, eligibleRoles, openQuorums } from "./decision.ts";

export function awaitedOf(call: OpenCall, requesterId: string): Awaited {
  const { needs, escalatedMs } = call.state.request;
  const open = openQuorums(needs, call.approvals);
  const except = [requesterId, ...approvedBy(call)];
  const named = open.flatMap((it) => it.principals ?? []).filter((id) => !except.includes(id));
  const requester = awaitsRequester(needs, call.approvals) ? [requesterId] : [];
  const roles = open.flatMap((approvers) => eligibleRoles(approvers, escalatedMs));
  return { principals: [...new Set([...requester, ...named])], roles: [...new Set(roles)], except };
}

/** When the request is next escalated, or a reminder sent. Infinity if never. */
export function overdueAt(call: OpenCall): number {
  const { askedAt, announced, escalatedMs = 0 } = call.state.request;
  if (call.state.is !== "pending" || !announced) return Infinity;
  const nextStep = Math.min(...stepsOf(call).filter((afterMs) => afterMs > escalatedMs));
  return Math.min(askedAt + nextStep, remindAt(call));
}

/** A late alarm sends one notice, however many steps and reminders it has missed. */
export function chase(call: OpenCall, now: number): Transition {
  const { askedAt, escalatedMs = 0, reminded } = call.state.request;
  const due = stepsOf(call).filter((afterMs) => askedAt + afterMs <= now);
  const reached = Math.max(escalatedMs, ...due);
  const isEscalation = reached > escalatedMs;
  const times = (reminded?.times ?? 0) + Number(!isEscalation);
  const changes = { escalatedMs: reached || undefined, reminded: { times, at: now } };
  const about = isEscalation ? "approval.escalated" : "approval.reminder";
  return { call: withRequest(call, changes), effects: [{ type: "notice", about }] };
}

function stepsOf({ state, approvals }: OpenCall): number[] {
  return openQuorums(state.request.needs, approvals).flatMap(({ escalate = [] }) =>
    escalate.map(({ after }) => parseDuration(after) ?? Infinity),
  );
}

function remindAt({ state, approvals }: OpenCall): number {
  const { needs, askedAt, reminded } = state.request;
  if (reminded && reminded.times >= LIMITS.reminders) return Infinity;
  const open = openQuorums(needs, approvals);
  const periods = open.map(({ remindEvery }) => parseDuration(remindEvery ?? ""));
  return (reminded?.at ?? askedAt) + Math.min(...periods.map((ms) => ms ?? Infinity));
}
