import type { AuditSubject } from "../../core/audit/event.ts";
import type { PolicyContext } from "../../core/policy/compile.ts";
import type { Denial, Obligation } from "../../core/protocol/decision.ts";
import type { Json, JsonObject } from "../../core/protocol/json.ts";
import type { Report } from "../../core/runs/attempts.ts";
import type { ClientStream } from "../client-stream.ts";
import type { ConversationOwner } from "../conversation/sql-store.ts";
import type { Who } from "../mcp-client/session.ts";

export const HONOURS = ["redact"];

export interface McpCall {
  tool: string;
  input: JsonObject;
  inputDigest: string;
  /** What the client would name it by, to cancel it. */
  requestKey: string;
  /** Why it could not be run, even if it were allowed. */
  obstacle?: Denial;
}

/** Plain data, since a call that asks its client for input goes on in a later request. */
export interface McpRelease {
  status: "allowed";
  callId: string;
  input: Json;
  obligations: Obligation[];
  /** Where its result goes: to its attempt in a run, or straight to the audit log. */
  reportTo: { runId: string; attempt: string } | { subject: AuditSubject; isRead: boolean };
}

export type McpReply = McpRelease | { status: "deferred" } | ({ status: "denied" } & Denial);

/** The client's side of a call that has to wait. */
export interface Waiter {
  client: ClientStream;
  /** Aborts when the client has given up. */
  signal: AbortSignal;
  /** In the 2026 revision, closing the request is the way to cancel it. */
  cancelsByClosing: boolean;
  onPending(expiresAt: string): void;
}

/** Enforces the calls of a verified caller: through a run's conversation, or inline for a router. */
export interface McpGuard {
  who: Who;
  /** The conversation that keeps the caller's sessions. */
  conversationId: string;
  /** Set if that conversation has no runs. */
  owner?: ConversationOwner;
  policyContext(): Promise<PolicyContext>;
  /** Those of the declared names that the caller may see. */
  discover(names: string[]): Promise<string[]>;
  submit(call: McpCall, waiter: Waiter): Promise<McpReply>;
  cancel(requestKey: string): Promise<void>;
  /** Whether a 2025 client has cancelled a running call, in a request of its own. */
  isCancelled(requestKey: string): Promise<boolean>;
  /** Audits how the execution ended. */
  report(release: McpRelease, result: Omit<Report, "attempt">): Promise<void>;
}
