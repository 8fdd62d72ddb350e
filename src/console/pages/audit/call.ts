/** Finds, among a log's events, those of one call. */
import type { AuditEvent } from "../../../core/audit/event.ts";
import { hrefOf } from "../../route.ts";

export interface EventPage {
  events: AuditEvent[];
  next: string;
  more: boolean;
}

/** What all of a call's events share. The log has an index on the first two. */
export const CALL_IDS = ["conversationId", "principalId", "runId", "toolCallId"] as const;

export function storyHref(event: AuditEvent): string | undefined {
  if (event.toolCallId === undefined) return undefined;
  return hrefOf(["audit", event.id], Object.fromEntries(CALL_IDS.map((id) => [id, event[id]])));
}

/**
 * Models reuse a `toolCallId`, so events that share one can be of several calls. A parked call is
 * held together by its questions, since an edit changes its digest. Any other is by its digest, until
 * it ends: the same again is then a new call.
 */
export function callWith(eventId: string, events: AuditEvent[]): AuditEvent[] {
  const calls = new Map<string | undefined, AuditEvent[]>();
  let wanted: AuditEvent[] = [];
  for (const event of events) {
    const { authorizationId, inputDigest, replaces } = event;
    const key = authorizationId ?? inputDigest;
    const call = calls.get(replaces ?? key) ?? [];
    call.push(event);
    if (!authorizationId && isEnding(event)) calls.delete(key);
    else calls.set(key, call);
    if (event.id === eventId) wanted = call;
  }
  return wanted;
}

/** A second attempt at a released call is refused too, but the call goes on. */
export function isEnding({ kind, code, observed }: AuditEvent): boolean {
  return kind === "executed" || (kind === "denied" && !observed && code !== "already_released");
}

/** An edit voids what was said of the arguments before it. */
export function isVoided(event: AuditEvent, call: AuditEvent[]): boolean {
  const lastEdit = call.findLastIndex(({ code }) => code === "edited");
  return event.kind === "approved" && call.indexOf(event) < lastEdit;
}

/** Those whose yes stands. */
export function approversOf(call: AuditEvent[]): string[] {
  const answers = call.filter((event) => event.kind === "approved" && !isVoided(event, call));
  return [...new Set(answers.flatMap(({ approverId }) => approverId ?? []))];
}
