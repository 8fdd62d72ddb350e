/** The stored state of a call. */
import type { AuditNote } from "../audit/event.ts";
import type { Denial, Obligation } from "../protocol/decision.ts";
import type { ApprovalRequestBody, FrameBody } from "../protocol/frames.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import type { Clock } from "../protocol/time.ts";
import { type Approval, awaitsRequester, type RequiredApprovals } from "./decision.ts";

/** The part of an approval request that stays the same when it is requested again. */
export interface RequestBase {
  input: Json;
  facts?: JsonObject;
  honours?: readonly string[];
  deadline: number;
  /** The denial at the deadline: the call's own timeout, or the end of its run. */
  onDeadline: Denial;
  /** When its guard last polled. */
  polledAt: number;
  /** Set while its guard is silent: when the call is cancelled, unless a poll comes first. */
  abandonAt?: number;
  /** Its guard can look up the facts of an edited input. */
  refreshesFacts?: boolean;
  /** The input was edited, and `facts` are still those of the earlier input. */
  staleFacts?: boolean;
}

export interface ApprovalRequest extends RequestBase {
  authorizationId: string;
  replaces?: string;
  needs: RequiredApprovals;
  askedBy: readonly string[];
  askedAt: number;
  editable: boolean;
  rememberable: boolean;
  /** Whether clients have been told of it. That waits until the inbox has it. */
  announced: boolean;
}

export type CallState =
  | { is: "pending"; request: ApprovalRequest }
  | { is: "approved"; request: ApprovalRequest }
  | { is: "released"; repeatable: boolean; reported: boolean; redact: string[] }
  /** `collected`: an attempt has been given the denial. */
  | { is: "denied"; denial: Denial; collected: boolean };

/** Where a call is stored. Models reuse ids, so `key` holds the input's digest too. */
export interface CallRef {
  runId: string;
  key: string;
  /** Counts the calls with this key: once one is closed, the same again is a new call. */
  generation: number;
}

export interface CallRecord extends CallRef {
  callId: string;
  tool: string;
  toolCallId: string;
  inputDigest: string;
  auditInput?: JsonObject;
  iteration: number;
  /** The `seq` of its `tool_call` frame. A call made after its run's end has none. */
  callSeq?: number;
  /** The `seq` of its `tool_authorization` frame. */
  requestSeq?: number;
  authorizationId?: string;
  approvals: Approval[];
  /** What the requester put in place of the input. `inputDigest` follows it; `key` does not. */
  edit?: { input: Json };
  observed?: true;
  /** Set if the gateway itself runs the call. Its client cancels it by this key. */
  proxyKey?: string;
  /** The version that last decided it. */
  policyVersion: number;
}

export type Call = CallRecord & { state: CallState };
export type OpenCall = CallRecord & { state: Extract<CallState, { request: ApprovalRequest }> };

export type FinalReply =
  | { status: "allowed"; obligations: Obligation[]; policyVersion: number; input?: Json }
  | ({ status: "denied" } & Denial);

/** One try at executing a call. */
export interface Attempt {
  runId: string;
  id: string;
  /** Absent if the attempt was cancelled before it was submitted. */
  call?: CallRef;
  reply?: FinalReply;
}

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

export function newCallId(clock: Clock): string {
  return `call_${clock.randomId()}`;
}

export function isOpen(call: Call): call is OpenCall {
  return call.state.is === "pending" || call.state.is === "approved";
}

/** Whether the backend has been told the call's end, or has reported it. */
export function isClosed({ state }: Call): boolean {
  return (state.is === "released" && state.reported) || (state.is === "denied" && state.collected);
}

export function isAskingRequester({ state, approvals }: Call): boolean {
  return state.is === "pending" && awaitsRequester(state.request.needs, approvals);
}

export function approvedBy({ approvals }: CallRecord): string[] {
  return approvals.map(({ principalId }) => principalId);
}

export function callKey(toolCallId: string, inputDigest: string): string {
  // A digest has a fixed length, so no two pairs join to the same key.
  return inputDigest + toolCallId;
}

export function refOf({ runId, key, generation }: CallRef): CallRef {
  return { runId, key, generation };
}

export function withRequest(call: OpenCall, changes: Partial<ApprovalRequest>): OpenCall {
  return { ...call, state: { ...call.state, request: { ...call.state.request, ...changes } } };
}

/** The approval request as clients see it, with the time that it has left now. */
export function requestBodyOf(call: OpenCall, now: number): ApprovalRequestBody {
  const { tool, toolCallId, state } = call;
  const { authorizationId, input, facts, replaces, needs, deadline } = state.request;
  const { approvers, requester: asksRequester } = needs;
  return {
    type: "tool_authorization",
    tool,
    toolCallId,
    authorizationId,
    input,
    expiresInSeconds: Math.ceil((deadline - now) / 1000),
    expiresAt: new Date(deadline).toISOString(),
    facts,
    replaces,
    ...(approvers.length > 0 && { approvers, asksRequester, approvedBy: approvedBy(call) }),
    editable: state.request.editable || undefined,
    rememberable: state.request.rememberable || undefined,
  };
}
