import type { JsonObject } from "./json.ts";

export const KNOWN_OUTCOMES = ["succeeded", "failed", "not_run"] as const;

/** How a released call ended. Only a person who has checked can say `not_run`. */
export type KnownOutcome = (typeof KNOWN_OUTCOMES)[number];

/** A write that was released, and whose result never came. */
export interface UnknownCall {
  callId: string;
  tool: string;
  agent: string;
  principalId: string;
  /** Absent for a router's call. */
  conversationId?: string;
  runId?: string;
  toolCallId?: string;
  authorizationId?: string;
  /** The values at the tool's `auditFields`. */
  input?: JsonObject;
  /** When its outcome became unknown, in ISO 8601. */
  since: string;
}

/** What somebody found out about such a call. */
export interface OutcomeSettlement {
  outcome: KnownOutcome;
  note?: string | undefined;
}
