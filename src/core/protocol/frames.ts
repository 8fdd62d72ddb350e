import type { Approvers, DenialCode } from "./decision.ts";
import type { ErrorCode } from "./errors.ts";
import type { Json, JsonObject } from "./json.ts";

export const SUBPROTOCOL = "countersign.v1";
export const BEARER_SUBPROTOCOL_PREFIX = "bearer.";
export const TICKET_SUBPROTOCOL_PREFIX = "ticket.";
/** The client closes this socket only to open another. */
export const CLOSE_RECONNECTING = 4000;
export const CLOSE_TOKEN_EXPIRED = 4401;

/** The frame types that an agent's `emit` can name. */
export const RUN_FRAME_TYPES = [
  "text",
  "tool_call",
  "tool_authorization",
  "signal",
  "tool_result",
  "chunk",
  "done",
  "error",
] as const;
export type RunFrameType = (typeof RUN_FRAME_TYPES)[number];

export type RunErrorCode = ErrorCode | "run_interrupted" | "run_timeout" | "paused";

/** An earlier call of the same tool with the same input, which ran or may have. */
export interface Repeats {
  callId: string;
  outcome: "succeeded" | "failed" | "unknown";
}

/** The earlier call whose output a fact is. */
export interface FactSource {
  tool: string;
  callId?: string;
  /** When that call was released, in ISO 8601. */
  at: string;
}

export interface ApprovalRequestBody {
  type: "tool_authorization";
  tool: string;
  toolCallId: string;
  input: Json;
  authorizationId: string;
  expiresInSeconds: number;
  expiresAt: string;
  /** The tool's `summary` of this call. Show it beside `input`, never in its place. */
  summary?: string;
  /** What the backend's own code looked up for this call, and what earlier results say. */
  facts?: JsonObject;
  /** For each fact that the bundle declares: where it came from, or null if it is absent. */
  factSources?: Record<string, FactSource | null>;
  /** The `authorizationId` of the approval request that this one replaces. */
  replaces?: string;
  /** Set when others must approve, with the two fields below. */
  approvers?: Approvers[];
  /** Whether the requester's own answer is one of those asked for. */
  asksRequester?: boolean;
  approvedBy?: string[];
  /** The requester's answer may carry `input`. */
  editable?: true;
  /** So may an approver's. */
  editableByApprovers?: true;
  /** The approver whose edit gave this input. */
  editedBy?: string;
  /** The requester's answer may carry `remember`. */
  rememberable?: true;
  /** Its caller has gone on without the answer. The request outlives its run. */
  deferred?: true;
  /** Allowing this may do the same thing twice. */
  repeats?: Repeats;
}

export interface AnswerBody {
  authorizationId: string;
  allow: boolean;
  note?: string;
  /** Replaces the arguments of an `editable` tool. */
  input?: Json;
  /** A duration, such as `10m`, for which matching calls are not asked about. */
  remember?: string;
}

export type FrameBody =
  | { type: "text"; text: string }
  | { type: "tool_call"; tool: string; toolCallId: string; input: Json }
  | ApprovalRequestBody
  /** Somebody has allowed the call, and it still waits. */
  | {
      type: "approval";
      authorizationId: string;
      approvedBy: string[];
      /** Set once a deferred call has every approval: it runs if it is claimed by this time. */
      claimBy?: string;
    }
  /** This call is one that was made before, so it joins that call's approval request. */
  | {
      type: "joined";
      tool: string;
      toolCallId: string;
      authorizationId: string;
      /** This run was opened to claim a deferred call, and no message started it. */
      resumed?: true;
    }
  /** This run goes on without the answer. The request's other frames may come after its end. */
  | { type: "deferred"; authorizationId: string }
  | {
      type: "signal";
      signal: "authorize";
      authorizationId: string;
      allowed: boolean;
      code?: DenialCode;
      reason?: string;
      /** What was released, if the person edited it. */
      input?: Json;
    }
  | { type: "signal"; signal: "stop" }
  | {
      type: "tool_result";
      tool: string;
      toolCallId: string;
      output: Json;
      isError: boolean;
      /** Set if a person was asked. It tells apart calls that share a `toolCallId`. */
      authorizationId?: string;
      /** Set on a replay when `output` is only the start of the output's JSON text. */
      truncated?: true;
    }
  /** Any other chunk of the backend's stream. Only in a run started with a client's history. */
  | { type: "chunk"; chunk: JsonObject }
  | { type: "done"; text: string }
  | { type: "error"; code: RunErrorCode; message: string };

export interface FramePosition {
  seq: number;
  runId: string;
  iteration: number;
  /** On the frames of a tool call: the gateway's id for that call. */
  callId?: string;
  /** Set on the frames of a child run: the delegate, and the run at the top that it works for. */
  agent?: string;
  rootRunId?: string;
}

export type RunFrame = FrameBody & FramePosition;
export type ApprovalRequestFrame = ApprovalRequestBody & FramePosition;

export interface ReadyFrame {
  type: "ready";
  seq: number;
  pending: ApprovalRequestFrame[];
}

/** Answers a frame that could not be taken. It has no `seq`, and ends no run. */
export interface RefusalFrame {
  type: "error";
  code: ErrorCode;
  message: string;
  /** Set when the refused frame was an answer. */
  authorizationId?: string;
  /** The refused frame's own `id`. */
  id?: string;
}

/** Answers a frame that carried an `id`, on its socket alone. */
export interface AcceptedFrame {
  type: "accepted";
  id: string;
  /** For a message: the run that it has started, or will start when its turn comes. */
  runId?: string;
  /** A message is queued behind a run; an answer counts, and its call is still parked. */
  waiting?: true;
}

export interface Message {
  /** The client's own name for it. The same id again starts no second run. */
  id?: string;
  /** Default: the last of `body.messages`. */
  text?: string;
  /** What a standard client would POST: its history as `messages`, and any other fields. */
  body?: JsonObject;
}

export interface StopFrame {
  type: "stop";
  /** The same id again stops nothing, so a stop is safe to send twice. */
  id?: string;
  /** The ids of messages that may still be on their way. None of them will start a run. */
  drop?: string[];
}

/** Any frame that the gateway sends on a conversation's socket. */
export type ServerFrame = ReadyFrame | AcceptedFrame | RefusalFrame | RunFrame;

export type ClientFrame =
  | ({ type: "message" } & Message)
  | ({ type: "answer"; id?: string } & AnswerBody)
  | StopFrame
  | { type: "auth"; token: string };
