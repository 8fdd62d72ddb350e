import * as z from "zod";
import type { ApprovalStatus, OpenApproval } from "../../../src/core/protocol/approvals.ts";
import type {
  ApprovalRequestFrame,
  RunFrame,
  ServerFrame,
} from "../../../src/core/protocol/frames.ts";
import { clientFrame } from "../../../src/core/protocol/requests.ts";
import {
  approvers,
  count,
  denialCode,
  errorCode,
  flag,
  json,
  named,
  objectOf,
  record,
  runErrorCode,
  text,
  texts,
  time,
} from "./parts.ts";

const position = {
  seq: count,
  runId: text,
  iteration: count,
  agent: text.optional(),
  rootRunId: text.optional(),
  callId: text.optional(),
};
const call = { tool: text, toolCallId: text };

const request = {
  type: z.literal("tool_authorization"),
  ...position,
  ...call,
  input: json,
  authorizationId: text,
  expiresInSeconds: z.number(),
  expiresAt: time,
  facts: record.optional(),
  factSources: z
    .record(text, z.object({ tool: text, callId: text.optional(), at: time }).nullable())
    .optional(),
  replaces: text.optional(),
  approvers: z.array(approvers).optional(),
  asksRequester: z.boolean().optional(),
  approvedBy: texts.optional(),
  summary: text.optional(),
  editable: flag,
  editableByApprovers: flag,
  editedBy: text.optional(),
  rememberable: flag,
  deferred: flag,
  repeats: z
    .object({ callId: text, outcome: z.enum(["succeeded", "failed", "unknown"]) })
    .optional(),
};

const requestFrame = named("Question", objectOf<ApprovalRequestFrame>(request));

export const approval = named(
  "Approval",
  objectOf<OpenApproval>({
    ...request,
    agent: text,
    principalId: text,
    askedBy: texts,
    askedAt: time,
    message: text.optional(),
    paused: text.optional(),
    needsYou: z.boolean().optional(),
  }),
);

export const approvalStatus = named(
  "ApprovalStatus",
  z.union([
    z.object({ status: z.literal("pending"), approvedBy: z.array(text) }),
    z.object({ status: z.literal("approved"), edited: flag, claimBy: time.optional() }),
    z.object({ status: z.literal("released"), edited: flag }),
    z.object({ status: z.literal("denied"), code: denialCode, deniedBy: text.optional() }),
    z.object({ status: z.literal("replaced"), replacedBy: text }),
    z.object({ status: z.literal("unknown") }),
  ]) satisfies z.ZodType<ApprovalStatus>,
);

function frame<Type extends string, Fields extends z.ZodRawShape>(type: Type, fields: Fields) {
  return z.object({ type: z.literal(type), ...position }).extend(fields);
}

export const runFrame = named(
  "RunFrame",
  z.union([
    frame("text", { text }),
    frame("tool_call", { ...call, input: json }),
    requestFrame,
    frame("approval", { authorizationId: text, approvedBy: texts, claimBy: time.optional() }),
    frame("joined", { ...call, authorizationId: text, resumed: flag }),
    frame("deferred", { authorizationId: text }),
    frame("signal", {
      signal: z.literal("authorize"),
      authorizationId: text,
      allowed: z.boolean(),
      code: denialCode.optional(),
      reason: text.optional(),
      input: json.optional(),
    }),
    frame("signal", { signal: z.literal("stop") }),
    frame("tool_result", {
      ...call,
      output: json,
      isError: z.boolean(),
      authorizationId: text.optional(),
      truncated: flag,
    }),
    frame("chunk", { chunk: record }),
    frame("done", { text }),
    frame("error", { code: runErrorCode, message: text }),
  ]) satisfies z.ZodType<RunFrame>,
);

// OpenAPI has no place for a WebSocket's messages, so these two are only components.
named("ClientFrame", clientFrame);
named(
  "ServerFrame",
  z.union([
    z.object({ type: z.literal("ready"), seq: count, pending: z.array(requestFrame) }),
    z.object({ type: z.literal("accepted"), id: text, runId: text.optional(), waiting: flag }),
    z.object({
      type: z.literal("error"),
      code: errorCode,
      message: text,
      authorizationId: text.optional(),
      id: text.optional(),
    }),
    runFrame,
  ]) satisfies z.ZodType<ServerFrame>,
);
