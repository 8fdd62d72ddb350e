import type { JsonObject } from "../protocol/json.ts";

export const AUDIT_KINDS = [
  "denied",
  "allowed_write",
  "obligation",
  "approved",
  "executed",
  "misconfigured",
  "policy_changed",
] as const;
export type AuditKind = (typeof AUDIT_KINDS)[number];

/** The tenant id under which changes to the bundle are audited. No token can name it. */
export const DEPLOYMENT_TENANT = "*";

export interface AuditEvent {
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
  toolCallId?: string;
  authorizationId?: string;
  approverId?: string;
  /** Who asked about this principal, over AuthZEN. */
  evaluatorId?: string;
  inputDigest?: string;
  /** The question that this one was asked in place of. */
  replaces?: string;
  /** On an answer or a denial: how long the question had been open. */
  waitedMs?: number;
  /** The agent is in observe mode: the call ran, whatever this event says of it. */
  observed?: true;
  /** The values at the tool's `auditFields`, by dotted path. No other input is logged. */
  input?: JsonObject;
}
