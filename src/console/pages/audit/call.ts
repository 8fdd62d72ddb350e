/** Finds, among a log's events, those of one call. */
import { groupByCall } from "../../../core/audit/calls.ts";
import type { AuditEvent } from "../../../core/audit/event.ts";
import { hrefOf } from "../../route.ts";

export interface EventPage {
  events: AuditEvent[];
  next: string;
  more: boolean;
}

/** What all of a call's events share. The log has an index on the first two. */
export const CALL_IDS = ["conversationId", "principalId", "runId", "toolCallId"] as const;

export function timelineHref(event: AuditEvent): string | undefined {
  if (event.toolCallId === undefined) return undefined;
  return hrefOf(["audit", event.id], Object.fromEntries(CALL_IDS.map((id) => [id, event[id]])));
}

/** Models reuse a `toolCallId`, so the events that a search for one finds can be of several calls. */
export function callWith(eventId: string, events: AuditEvent[]): AuditEvent[] {
  return groupByCall(events).find((call) => call.some(({ id }) => id === eventId)) ?? [];
}

/** An edit voids the approvals of the earlier arguments. */
export function isVoided(event: AuditEvent, call: AuditEvent[]): boolean {
  const lastEdit = call.findLastIndex(({ code }) => code === "edited");
  return event.kind === "approved" && call.indexOf(event) < lastEdit;
}

/** Those whose approval still counts. */
export function approversOf(call: AuditEvent[]): string[] {
  const answers = call.filter((event) => event.kind === "approved" && !isVoided(event, call));
  return [...new Set(answers.flatMap(({ approverId }) => approverId ?? []))];
}
