import type { AuditEvent } from "./event.ts";

/** The events of each call, in the order given. */
export function groupByCall(events: readonly AuditEvent[]): AuditEvent[][] {
  const calls: AuditEvent[][] = [];
  const byKey = new Map<string | undefined, AuditEvent[]>();
  for (const event of events) {
    const { callId, authorizationId, replaces } = event;
    // Release 0.1.0 wrote no `callId`. Its held calls are linked by their approval requests, and the
    // others by what was called, until they end. A call may also span the upgrade.
    const fallback = authorizationId ?? contentKeyOf(event);
    const call = byKey.get(callId) ?? byKey.get(replaces ?? fallback) ?? [];
    if (call.push(event) === 1) calls.push(call);
    if (callId !== undefined || authorizationId !== undefined || !isEnding(event)) {
      byKey.set(callId ?? fallback, call);
    }
    if (authorizationId === undefined && isEnding(event)) byKey.delete(fallback);
  }
  return calls;
}

/** A second attempt at a released call is denied too, but the call goes on. */
export function isEnding({ kind, code, observed }: AuditEvent): boolean {
  return kind === "executed" || (kind === "denied" && !observed && code !== "already_released");
}

function contentKeyOf(event: AuditEvent): string {
  const { principalId, runId, resource, toolCallId, at, inputDigest } = event;
  return JSON.stringify([principalId, runId, resource.id, toolCallId ?? at, inputDigest]);
}
