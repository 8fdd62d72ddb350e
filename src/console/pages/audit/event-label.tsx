import type { ReactNode } from "react";
import type { AuditEvent } from "../../../core/audit/event.ts";

interface EventLabel {
  label: string;
  tone?: "good" | "bad" | "held";
}

export function labelOf(event: AuditEvent): EventLabel {
  const { code, observed } = event;
  switch (event.kind) {
    case "obligation":
      if (code !== "requires-approval") return { label: observed ? "Would redact" : "Redacted" };
      if (observed) return { label: "Would ask", tone: "held" };
      // With no approval request, it is the answer to `can`, and the gateway asked nobody.
      if (!event.authorizationId) return { label: "Needs approval", tone: "held" };
      return { label: event.replaces ? "Asked again" : "Asked", tone: "held" };
    case "approved":
      if (code === "remembered") return { label: "Remembered", tone: "good" };
      return { label: code === "edited" ? "Edited" : "Approved", tone: "good" };
    case "denied":
      if (observed) return { label: "Would refuse", tone: "bad" };
      if (code === "denied_by_person") return { label: "Denied", tone: "bad" };
      if (code === "paused") return { label: "Paused", tone: "bad" };
      if (code === "unclaimed") return { label: "Unclaimed" };
      return event.waitedMs === undefined
        ? { label: "Refused", tone: "bad" }
        : { label: "Unanswered" };
    case "allowed_write":
      return { label: event.toolCallId === undefined ? "Allowed" : "Released" };
    case "executed":
      if (code === "not_run") return { label: "Did not run" };
      return code === "failed" ? { label: "Ran and failed", tone: "bad" } : { label: "Ran" };
    case "outcome_unknown":
      return { label: "Outcome unknown", tone: "held" };
    case "misconfigured":
      return { label: "Misconfigured", tone: "bad" };
    case "policy_changed":
      if (event.resource.type === "pause") return { label: "Pause changed", tone: "held" };
      if (event.resource.type === "key") return { label: "Key changed" };
      if (event.resource.type !== "grant") return { label: "Policy changed" };
      return { label: event.action === "revoke" ? "Answer revoked" : "Answer remembered" };
  }
}

export function EventBadges({ event }: { event: AuditEvent }): ReactNode {
  const { label, tone = "" } = labelOf(event);
  return (
    <>
      <span className={`badge ${tone}`}>{label}</span>{" "}
      {event.observed && <span className="badge observed">Observed</span>}
    </>
  );
}

/** A release repeats its last approver, who would then seem to have answered twice. */
export function answererOf({ kind, approverId }: AuditEvent): string | undefined {
  return kind === "allowed_write" ? undefined : approverId;
}
