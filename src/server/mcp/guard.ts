import type { Agent } from "../../core/policy/agent.ts";
import type { PolicyContext } from "../../core/policy/compile.ts";
import type { Denial, Obligation } from "../../core/protocol/decision.ts";
import type { Json, JsonObject } from "../../core/protocol/json.ts";
import type { Report } from "../../core/runs/attempts.ts";
import type { ClientStream } from "../client-stream.ts";
import type { Directory, McpMisconfiguration } from "./directory.ts";
import type { Who } from "./upstream.ts";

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

export interface McpRelease {
  status: "allowed";
  callId: string;
  input: Json;
  obligations: Obligation[];
  /** Whether a 2025 client has cancelled the call since, in a request of its own. */
  isCancelled(): Promise<boolean>;
  /** Audits how the execution ended. */
  report(result: Omit<Report, "attempt">): Promise<void>;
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
  policyContext(): Promise<PolicyContext>;
  /** Those of the declared names that the caller may see. */
  discover(names: string[]): Promise<string[]>;
  submit(call: McpCall, waiter: Waiter): Promise<McpReply>;
  cancel(requestKey: string): Promise<void>;
}

/** What the handlers of one HTTP request work with. */
export interface Exchange {
  agent: Agent;
  guard: McpGuard;
  client: ClientStream;
  cancelsByClosing: boolean;
  /** Asks the agent's servers for their tools, and stays connected to them while `work` lasts. */
  withDirectory<T>(work: (directory: Directory) => Promise<T>): Promise<T>;
  report(misconfigurations: readonly McpMisconfiguration[]): Promise<void>;
  keyOf(requestId: string | number): Promise<string>;
}
