import type { AuditEvent } from "../audit/event.ts";
import type { Denial, Obligation } from "../protocol/decision.ts";
import type { FrameBody } from "../protocol/frames.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import type { Approval, Needs } from "./quorum.ts";

/** What a call keeps while it waits, however often it is asked about. */
export interface Terms {
  input: Json;
  facts?: JsonObject;
  honours?: readonly string[];
  deadline: number;
  /** The denial that the deadline brings: the call's own timeout, or the end of its run. */
  onDeadline: Denial;
  /** When its guard last polled. */
  polledAt: number;
  /** Set while its guard is silent: when the call is cancelled, unless a poll comes first. */
  abandonAt?: number;
  /** Its guard can look up the facts of an edited input. */
  refreshesFacts?: boolean;
  /** The input was edited, and `facts` are still those of the earlier one. */
  staleFacts?: boolean;
}

/** What people are asked. */
export interface Question extends Terms {
  authorizationId: string;
  replaces?: string;
  needs: Needs;
  askedBy: readonly string[];
  askedAt: number;
  editable: boolean;
  rememberable: boolean;
  /** Whether clients have been told of it, which waits until the inbox has it. */
  announced: boolean;
}

export type CallState =
  | { is: "parked"; question: Question }
  | { is: "approved"; question: Question }
  | { is: "released"; repeatable: boolean; reported: boolean; redact: string[] }
  | { is: "denied"; denial: Denial; collected: boolean };

/** Names one call. Models reuse ids, so `key` holds the input's digest too. */
export interface CallRef {
  runId: string;
  key: string;
  /** Counts the calls with this key: once one is closed, the same again is a new call. */
  generation: number;
}

export interface CallRecord extends CallRef {
  tool: string;
  toolCallId: string;
  inputDigest: string;
  auditInput?: JsonObject;
  iteration: number;
  /** The `seq` of its `tool_call` frame. A call made after its run's end has none. */
  callSeq?: number;
  /** The `seq` of its `tool_authorization` frame. */
  questionSeq?: number;
  authorizationId?: string;
  approvals: Approval[];
  /** What the requester put in place of the input. `inputDigest` follows it; `key` does not. */
  edit?: { input: Json };
  observed?: true;
  /** It came over MCP, so the gateway runs it. A cancellation names it by this key. */
  mcpRequest?: string;
  /** The version that last decided it. */
  policyVersion: number;
}

export type Call = CallRecord & { state: CallState };
export type OpenCall = CallRecord & { state: Extract<CallState, { question: Question }> };

export type FinalReply =
  | { status: "allowed"; obligations: Obligation[]; policyVersion: number; input?: Json }
  | ({ status: "denied" } & Denial);

/** One execution that a guard wants to make. */
export interface Attempt {
  runId: string;
  id: string;
  /** Absent if the attempt was cancelled before it was submitted. */
  call?: CallRef;
  reply?: FinalReply;
}

export type AuditNote = Pick<
  AuditEvent,
  "kind" | "code" | "reason" | "ruleId" | "approverId" | "authorizationId" | "replaces" | "waitedMs"
>;

export type CallEffect =
  | { type: "frame"; body: FrameBody }
  | { type: "audit"; note: AuditNote }
  | { type: "history"; untrusted: boolean }
  | { type: "remember"; approved: Json; until: number }
  | { type: "result"; output: Json; isError: boolean };

export interface Transition {
  call: Call;
  effects: CallEffect[];
  /** The final reply to the attempt that asked, once there is one. */
  reply?: FinalReply;
}

export function isOpen(call: Call): call is OpenCall {
  return call.state.is === "parked" || call.state.is === "approved";
}

/** Whether the backend has learnt all that it ever will of this call. */
export function isClosed({ state }: Call): boolean {
  return (state.is === "released" && state.reported) || (state.is === "denied" && state.collected);
}

export function callKey(toolCallId: string, inputDigest: string): string {
  // A digest has a fixed length, so no two pairs join to the same key.
  return inputDigest + toolCallId;
}

export function refOf({ runId, key, generation }: CallRef): CallRef {
  return { runId, key, generation };
}
