/** The stored state of a call. */
import type { AuditNote } from "../audit/event.ts";
import { type RecalledFact, valuesOf } from "../facts/recall.ts";
import type { Ending, Release } from "../facts/results.ts";
import type { CallDescription } from "../policy/input.ts";
import type { Denial, Obligation } from "../protocol/decision.ts";
import type { ApprovalRequestBody, FrameBody, Repeats } from "../protocol/frames.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import type { KnownOutcome } from "../protocol/outcomes.ts";
import type { DeferredCall } from "../protocol/runs.ts";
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
  repeats?: Repeats;
}

export interface ApprovalRequest extends RequestBase {
  authorizationId: string;
  replaces?: string;
  needs: RequiredApprovals;
  askedBy: readonly string[];
  /** The tool's declared facts, as people are shown them. */
  recalled?: RecalledFact[];
  askedAt: number;
  editable: boolean;
  editableByApprovers?: boolean;
  rememberable: boolean;
  /** Whether clients have been told of it. That waits until the inbox has it. */
  announced: boolean;
  /** The `after` of the last step of escalation that it has reached. */
  escalatedMs?: number;
  /** How many reminders have been sent, and when the last reminder or escalation was. */
  reminded?: { times: number; at: number };
  /** When it got its last approval. */
  approvedAt?: number;
  /** When its release was last held back for the other calls of its reply. */
  heldAt?: number;
  /** Set once the call is both approved and deferred. */
  claimable?: Claimable;
}

export interface Claimable {
  since: number;
  /** When the gateway next calls a relayed backend. Absent while it does so, or once it has given up. */
  resumeAt?: number;
  /** How many resumed runs the backend has answered without claiming the call. */
  ignored: number;
}

/** What a call needs in order to be deferred. */
export interface Deferral {
  resumeId: string;
  /** When its first caller goes on without the answer. */
  at: number;
  claimTimeoutMs: number;
  /** Its backend is relayed, so the gateway itself resumes it. */
  isRelayed: boolean;
}

export type CallState =
  | { is: "pending"; request: ApprovalRequest }
  | { is: "approved"; request: ApprovalRequest }
  | ReleasedState
  /** `collected`: an attempt has been given the denial. */
  | { is: "denied"; denial: Denial; collected: boolean }
  /** A later submission of the call at `target`, which holds the request. It waits until `deferAt`. */
  | { is: "joined"; target: CallRef; deferAt: number }
  /** It was released to a later submission, whose record has the result. */
  | { is: "claimed"; by: CallRef };

export interface ReleasedState {
  is: "released";
  repeatable: boolean;
  reported: boolean;
  redact: string[];
  /** A remembered answer freed it. */
  remembered?: true;
  /** Its run ended before its result came. */
  outlivedRun?: true;
  outcome?: KnownOutcome | "unknown";
}

/** Where a call is stored. Models reuse ids, so `key` holds the input's digest too. */
export interface CallRef {
  runId: string;
  key: string;
  /** Counts the calls with this key: once one is closed, the same again is a new call. */
  generation: number;
}

export interface CallRecord extends CallRef, CallDescription {
  callId: string;
  tool: string;
  toolCallId: string;
  inputDigest: string;
  /** The digest of its tool and input alone, where its facts or an edit make `inputDigest` differ. */
  contentDigest?: string;
  /** The same, of the edited input. */
  editedContentDigest?: string;
  iteration: number;
  /** The `seq` of its `tool_call` frame. A call made after its run's end has none. */
  callSeq?: number;
  /** The `seq` of its `tool_authorization` frame. */
  requestSeq?: number;
  authorizationId?: string;
  approvals: Approval[];
  /** What a person put in place of the input. `inputDigest` follows it; `key` does not. */
  edit?: { input: Json };
  /** Set if that was an approver, and not the requester. */
  editedBy?: string;
  observed?: true;
  /** Set if the gateway itself runs the call. Its client cancels it by this key. */
  proxyKey?: string;
  deferral?: Deferral;
  /** Its caller has gone on without the answer. */
  deferred?: true;
  /** Set on a claim: until then, the same call again is a repeat. */
  repeatsUntil?: number;
  /** The version that last decided it. */
  policyVersion: number;
}

export type Call = CallRecord & { state: CallState };
export type OpenCall = CallRecord & { state: Extract<CallState, { request: ApprovalRequest }> };
export type JoinedCall = CallRecord & { state: Extract<CallState, { is: "joined" }> };

export type FinalReply =
  | { status: "allowed"; obligations: Obligation[]; policyVersion: number; input?: Json }
  | ({ status: "deferred" } & DeferredCall)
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
  | { type: "notice"; about: "approval.escalated" | "approval.reminder" }
  | { type: "history"; untrusted: boolean; toolId: string }
  | ({ type: "released" } & Pick<Release, "toolId" | "input" | "isRead" | "isSource">)
  | ({ type: "ended" } & Ending)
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

export function isJoined(call: Call): call is JoinedCall {
  return call.state.is === "joined";
}

/** Whether its caller is still waiting for the answer. */
export function isAwaited(call: Call): boolean {
  return (isOpen(call) || isJoined(call)) && !call.deferred;
}

/** Whether its caller is done with it, so that the same call again is not a poll of this one. */
export function isClosed({ state, deferred }: Call): boolean {
  if (deferred || state.is === "claimed") return true;
  return (state.is === "released" && state.reported) || (state.is === "denied" && state.collected);
}

/** The digests by which the same call is recognized: of the input as submitted, and as edited. */
export function contentDigestsOf(call: CallRecord): string[] {
  const { contentDigest = call.inputDigest, editedContentDigest = contentDigest } = call;
  return [...new Set([contentDigest, editedContentDigest])];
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
  const { authorizationId, input, replaces, needs, deadline, repeats } = state.request;
  const { approvers, requester: asksRequester } = needs;
  return {
    type: "tool_authorization",
    tool,
    toolCallId,
    authorizationId,
    input,
    expiresInSeconds: Math.ceil((deadline - now) / 1000),
    expiresAt: new Date(deadline).toISOString(),
    summary: call.summary,
    ...shownFactsOf(state.request),
    replaces,
    ...(approvers.length > 0 && { approvers, asksRequester, approvedBy: approvedBy(call) }),
    editable: state.request.editable || undefined,
    editableByApprovers: state.request.editableByApprovers || undefined,
    editedBy: call.editedBy,
    rememberable: state.request.rememberable || undefined,
    deferred: call.deferred,
    repeats,
  };
}

function shownFactsOf({
  facts,
  recalled,
}: ApprovalRequest): Pick<ApprovalRequestBody, "facts" | "factSources"> {
  if (!recalled) return { facts };
  const sources = recalled.map(({ name, found }) => [
    name,
    found
      ? { tool: found.tool, callId: found.callId, at: new Date(found.releasedAt).toISOString() }
      : null,
  ]);
  return { facts: { ...facts, ...valuesOf(recalled) }, factSources: Object.fromEntries(sources) };
}
