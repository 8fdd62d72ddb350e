/** The audit event, and the only code that builds one. */
import type { JsonObject } from "../protocol/json.ts";
import { prefixOf } from "../protocol/text.ts";
import type { Clock } from "../protocol/time.ts";

export const AUDIT_KINDS = [
  "denied",
  "allowed_write",
  "obligation",
  "approved",
  "executed",
  "outcome_unknown",
  "misconfigured",
  "policy_changed",
] as const;
/** What an audit event records. */
export type AuditKind = (typeof AUDIT_KINDS)[number];

/** The tenant id under which changes to the bundle are audited. No token can name it. */
export const DEPLOYMENT_TENANT = "*";

const FORMAT_VERSION = 2;

/** One entry of the audit log. */
export interface AuditEvent {
  /** Absent on the events of release 0.1.0, which are version 1 and have no `callId`. */
  formatVersion?: number;
  /** Unique within the tenant. An event that is delivered twice is stored once. */
  id: string;
  /** ISO 8601. */
  at: string;
  kind: AuditKind;
  tenantId: string;
  principalId: string;
  action: string;
  resource: { type: string; id?: string };
  policyVersion: number;
  code?: string;
  reason?: string;
  ruleId?: string;
  agent?: string;
  conversationId?: string;
  runId?: string;
  /** The gateway's id for the call. Every event of one call has the same. */
  callId?: string;
  /** The model's id for the call, which need not be unique. */
  toolCallId?: string;
  authorizationId?: string;
  approverId?: string;
  /** The channel in which that person answered. */
  via?: string;
  /** Who asked about this principal, over AuthZEN. */
  evaluatorId?: string;
  inputDigest?: string;
  /** The `authorizationId` of the approval request that this one replaces. */
  replaces?: string;
  /** On an answer or a denial: how long the approval request had been pending. */
  waitedMs?: number;
  /** The agent is in observe mode: the call ran, whatever this event says of it. */
  observed?: true;
  /** The values at the tool's `auditFields`, by dotted path. */
  input?: JsonObject;
  /** The tool's `summary` of the call. Nothing else of the input is logged. */
  summary?: string;
}

/** What happened. */
export type AuditNote = Pick<
  AuditEvent,
  | "kind"
  | "code"
  | "reason"
  | "ruleId"
  | "approverId"
  | "via"
  | "authorizationId"
  | "replaces"
  | "waitedMs"
>;

/** Whom and what it happened to. */
export interface AuditSubject
  extends Pick<
    AuditEvent,
    | "action"
    | "resource"
    | "policyVersion"
    | "agent"
    | "conversationId"
    | "runId"
    | "callId"
    | "toolCallId"
    | "authorizationId"
    | "inputDigest"
    | "input"
    | "summary"
    | "observed"
  > {
  /** The event goes to this principal's tenant, never to the resource's. */
  who: Pick<AuditEvent, "tenantId" | "principalId" | "conversationId">;
}

export function auditEvent(clock: Clock, subject: AuditSubject, note: AuditNote): AuditEvent {
  // `who` and `resource` may hold claims and attributes, which must stay out of the log.
  const { who, resource, ...rest } = subject;
  return {
    formatVersion: FORMAT_VERSION,
    id: `evt_${clock.randomId()}`,
    at: new Date(clock.now).toISOString(),
    tenantId: who.tenantId,
    principalId: who.principalId,
    conversationId: who.conversationId,
    resource: { type: resource.type, id: resource.id },
    ...rest,
    ...note,
  };
}

/** For an event that is too large for where it must go. */
export function withoutInput(event: AuditEvent): AuditEvent {
  const { reason, input } = event;
  return {
    ...event,
    reason: reason && prefixOf(reason, 10_000),
    input: input && { "*": "left out: too large to record" },
  };
}

/** Tells the sink of an event that it refused. It has only that event's ids, the tenant's escaped. */
export function refusalEvent(clock: Clock, refused: AuditEvent, status: number): AuditEvent {
  const { id, tenantId, policyVersion } = refused;
  const tenant = encodeURIComponent(tenantId.toWellFormed());
  const who = { tenantId: DEPLOYMENT_TENANT, principalId: "countersign" };
  return auditEvent(
    clock,
    { who, action: "post", resource: { type: "event", id }, policyVersion },
    {
      kind: "misconfigured",
      code: "capability_unavailable",
      reason: `the auditSink answered ${status} to this event of the tenant ${tenant}; it is in the audit log`,
    },
  );
}

export function executing(tool: string): Pick<AuditSubject, "action" | "resource"> {
  return { action: "execute", resource: { type: "tool", id: tool } };
}

export interface Misconfiguration {
  mistake:
    | "undeclared"
    | "unguarded"
    | "unhonoured"
    | "unresumed"
    | "ambiguous"
    | "unserved"
    | "unreachable";
  /** Names the setting to fix. */
  reason: string;
}

/** Its id is derived from the mistake, so the log keeps it once for each agent and resource. */
export function misconfigurationEvent(
  clock: Clock,
  subject: AuditSubject,
  { mistake, reason }: Misconfiguration,
): AuditEvent {
  const note = { kind: "misconfigured", code: "capability_unavailable", reason } as const;
  const parts = [note.kind, mistake, subject.agent ?? "", subject.resource.id ?? ""];
  return { ...auditEvent(clock, subject, note), id: parts.map(encodeURIComponent).join(":") };
}
