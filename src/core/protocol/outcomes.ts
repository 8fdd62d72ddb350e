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

/** Reported in place of an output: by a guard, and by the model proxy. */
export const UNREPORTABLE =
  "the tool's output is too large or has no JSON form, so it is not shown";
export const TOO_LARGE_TO_READ = "the tool ran, but its output was too large to be read";
