import * as z from "zod";
import type { Grant, InboxPage } from "../../../src/core/protocol/approvals.ts";
import { idSchema } from "../../../src/core/protocol/parse.ts";
import { answerBody, answerFields, messageBody } from "../../../src/core/protocol/requests.ts";
import type {
  QueuedMessage,
  TextMessage,
  ThreadPage,
  ThreadSummary,
  ToolMessage,
  Transcript,
  TranscriptRun,
} from "../../../src/core/protocol/transcript.ts";
import {
  inboxQuery,
  pageQuery,
  socketQuery,
  transcriptQuery,
} from "../../../src/server/http/queries.ts";
import { approval, approvalStatus, runFrame } from "./frames.ts";
import type { Operation } from "./operation.ts";
import {
  count,
  flag,
  json,
  named,
  nextPage,
  objectOf,
  record,
  runErrorCode,
  text,
  time,
} from "./parts.ts";

/** The bundle decides where this is read from, so no route has a schema for it. */
export const thread = z.object({
  threadId: idSchema
    .optional()
    .describe("Required, unless the agent sets its own `memoryThreadId`."),
});

const chatRequest = named(
  "ChatRequest",
  z.looseObject({
    ...thread.shape,
    ...messageBody.partial().shape,
    messages: z.array(record).min(1).optional().describe("A stock client's own history."),
    ...answerFields.shape,
  }),
);

const inRun = { runId: text, iteration: count };

const transcript = objectOf<Transcript>({
  messages: z.array(
    z.union([
      objectOf<TextMessage>({ role: z.enum(["user", "assistant"]), ...inRun, text }),
      objectOf<ToolMessage>({
        role: z.literal("tool"),
        ...inRun,
        tool: text,
        toolCallId: text,
        input: json,
        output: json.optional(),
        isError: z.boolean().optional(),
        truncated: flag,
        agent: text.optional(),
        rootRunId: text.optional(),
        edited: flag,
        authorizationId: text.optional(),
        deferred: z.enum(["pending", "approved", "released", "denied"]).optional(),
      }),
    ]),
  ),
  runs: z.array(
    objectOf<TranscriptRun>({
      runId: text,
      kind: z.enum(["relayed", "attached", "child"]),
      state: z.enum(["open", "done", "stopped", "failed"]),
      error: z.object({ code: runErrorCode, message: text }).optional(),
      resumed: flag,
      after: count,
    }),
  ),
  seq: count,
  earlier: count.optional().describe("Set if there are older messages: pass it as `before`."),
  queued: z
    .array(objectOf<QueuedMessage>({ id: text, runId: text, text, truncated: flag, dropped: flag }))
    .optional(),
});
named("Transcript", transcript);

const grant = objectOf<Grant>({
  id: text,
  agent: text,
  tool: text,
  approved: json,
  expiresAt: time,
});
const grants = named("Grants", z.object({ grants: z.array(grant) }));

const threadPage = objectOf<ThreadPage>({
  threads: z.array(
    objectOf<ThreadSummary>({ threadId: text, title: text.nullable(), updatedAt: time }),
  ),
  next: nextPage,
});

const ticket = named("Ticket", z.object({ ticket: text }));

const inbox = objectOf<InboxPage>({
  approvals: z.array(approval),
  next: text.optional(),
  needsYou: count.optional(),
});

function conversationAt(base: string, suffix: string): Operation[] {
  return [
    {
      route: `GET /${base}chat`,
      id: `openSocket${suffix}`,
      summary: "Open a conversation's WebSocket",
      tokens: ["user"],
      query: [thread, socketQuery],
      headers: {
        "Sec-WebSocket-Protocol": "`countersign.v1, ticket.<ticket>`, in place of a token.",
      },
      replies: { 101: "The socket takes a `ClientFrame` and sends a `ServerFrame`, as JSON text." },
    },
    {
      route: `POST /${base}chat`,
      id: `chat${suffix}`,
      summary: "Stop the runs, answer an approval request, or send a message",
      tokens: ["user"],
      headers: {
        "X-Agent-Stop": "Any text makes this a stop.",
        "X-Agent-Auth-Id": "An `authorizationId` makes this an answer.",
        "X-Agent-Auth": "`allow`, or anything else to deny.",
      },
      body: chatRequest,
      replies: {
        200: [
          "Each `event: agent` holds a frame.",
          { mediaType: "text/event-stream", schema: runFrame },
        ],
        202: "The message steers the run that is under way.",
        204: "The stop or the answer was taken.",
      },
    },
    ...recordsAt(base, suffix),
    ...recordsAt(`${base}chat/`, `${suffix}UnderChat`),
  ];
}

function recordsAt(base: string, suffix: string): Operation[] {
  return [
    {
      route: `GET /${base}transcript`,
      id: `getTranscript${suffix}`,
      summary: "Read a conversation's messages, denials included",
      tokens: ["user"],
      query: [thread, transcriptQuery],
      replies: { 200: ["The newest page.", transcript] },
    },
    {
      route: `POST /${base}tickets`,
      id: `createTicket${suffix}`,
      summary: "Get a ticket for a conversation's WebSocket",
      tokens: ["user"],
      query: [thread],
      replies: { 200: ["It opens one socket, within 10 s.", ticket] },
    },
    {
      route: `GET /${base}grants`,
      id: `listGrants${suffix}`,
      summary: "List a conversation's remembered answers",
      tokens: ["user"],
      query: [thread],
      replies: { 200: ["Those still in force.", grants] },
    },
    {
      route: `DELETE /${base}grants/{grantId}`,
      id: `revokeGrant${suffix}`,
      summary: "Revoke a remembered answer",
      tokens: ["user"],
      query: [thread],
      replies: { 204: "It is revoked." },
    },
  ];
}

export const CHAT: Operation[] = [
  ...conversationAt("v1/agents/{agent}/", ""),
  ...conversationAt("", "ForDefaultAgent"),
  {
    route: "GET /v1/agents/{agent}/threads",
    id: "listThreads",
    summary: "List the caller's own conversations",
    tokens: ["user"],
    query: [pageQuery],
    replies: { 200: ["Newest first.", threadPage] },
  },
];

export const APPROVALS: Operation[] = [
  {
    route: "GET /v1/approvals",
    id: "listApprovals",
    summary: "List the open calls that this principal may answer",
    tokens: ["user"],
    query: [inboxQuery],
    replies: { 200: ["A page. Pass `next` as `after` for more.", named("Inbox", inbox)] },
  },
  {
    route: "GET /v1/approvals/{authorizationId}",
    id: "getApproval",
    summary: "Read one open request",
    tokens: ["user"],
    replies: { 200: ["The request.", approval] },
  },
  {
    route: "GET /v1/approvals/{authorizationId}/status",
    id: "getApprovalStatus",
    summary: "Read whether an approval request is pending, or how it ended",
    tokens: ["user"],
    replies: { 200: ["Kept until a day after the request's deadline.", approvalStatus] },
  },
  {
    route: "POST /v1/approvals/{authorizationId}",
    id: "answerApproval",
    summary: "Allow or deny a call",
    tokens: ["user"],
    body: named("Answer", answerBody),
    replies: { 204: "The answer counts. An approval request that is settled gives 409." },
  },
];
