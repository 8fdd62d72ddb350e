import * as z from "zod";
import {
  callBody,
  cancelBody,
  discoveryBody,
  openRunBody,
  resultBody,
  resumeBody,
} from "../../../src/core/protocol/requests.ts";
import {
  type ApprovedCall,
  BACKEND_KEY_HEADER,
  type CallReply,
  type Catalog,
  type ListedTool,
  type OpenedRun,
  type ResumedRunReply,
} from "../../../src/core/protocol/runs.ts";
import { thread } from "./chat.ts";
import type { Operation } from "./operation.ts";
import {
  count,
  denialCode,
  effect,
  json,
  named,
  objectOf,
  obligations,
  record,
  runsAt,
  text,
  texts,
  time,
} from "./parts.ts";

const openedRun = named(
  "OpenedRun",
  objectOf<OpenedRun>({ runId: text, runToken: text, expiresAt: time }),
);

export const listedTools = z.array(
  named(
    "Tool",
    objectOf<ListedTool>({
      name: text,
      effect,
      description: text.optional(),
      category: text.optional(),
      inputSchema: record.optional(),
      runsAt,
    }),
  ),
);

export const context = z.object({
  principalId: text,
  tenantId: text,
  roleIds: texts,
  conversationId: text,
});

const approvedCall = named(
  "ApprovedCall",
  objectOf<ApprovedCall>({ callId: text, toolCallId: text, tool: text, input: json }),
);

const resumedRun = named(
  "ResumedRun",
  objectOf<ResumedRunReply>({
    ...{ runId: text, runToken: text, expiresAt: time },
    ...{ context, threadId: text, call: approvedCall },
  }),
);

const catalog = objectOf<Catalog>({
  context,
  tools: listedTools,
  undeclared: texts,
  unguarded: texts.optional(),
  resume: z.array(approvedCall).optional(),
});

const callReply: z.ZodType<CallReply> = z.union([
  z.object({
    status: z.literal("allowed"),
    callId: text,
    input: json,
    obligations,
    policyVersion: count,
    approvals: z
      .array(z.object({ principalId: text, roles: texts, escalatedMs: count.optional() }))
      .optional(),
  }),
  z.object({
    status: z.literal("parked"),
    callId: text,
    authorizationId: text,
    expiresAt: time,
    edited: z.object({ input: json }).optional(),
  }),
  z.object({
    status: z.literal("deferred"),
    callId: text,
    authorizationId: text,
    expiresAt: time,
    resumeId: text,
  }),
  z.object({ status: z.literal("denied"), callId: text, code: denialCode, reason: text }),
]);

export const RUNS: Operation[] = [
  {
    route: "POST /v1/runs",
    id: "openRun",
    summary:
      "Open an attached run: for the user, or with `resumeId` and no token for an approved call",
    tokens: ["user", "program"],
    headers: {
      [BACKEND_KEY_HEADER]:
        "The agent's `attach` secret. Without it the reply is 403, except to a key for programs.",
    },
    body: z.union([openRunBody.extend(thread.shape), resumeBody]),
    replies: { 201: ["The run, and its token.", z.union([resumedRun, openedRun])] },
  },
  {
    route: "POST /v1/run/children",
    id: "openChildRun",
    summary: "Open a run of one of the agent's delegates",
    tokens: ["run"],
    body: openRunBody,
    replies: { 201: ["The child run, and its token.", openedRun] },
  },
  {
    route: "POST /v1/run/tools",
    id: "discoverTools",
    summary: "Add the tools that the policy allows to the run's catalog",
    tokens: ["run"],
    body: discoveryBody,
    replies: { 200: ["The tools that the model may be shown.", named("Catalog", catalog)] },
  },
  {
    route: "POST /v1/run/calls",
    id: "submitCall",
    summary: "Ask whether a call may run",
    tokens: ["run"],
    body: named("CallRequest", callBody),
    replies: {
      200: ["While it is parked, repeat the same request.", named("CallReply", callReply)],
    },
  },
  {
    route: "POST /v1/run/results",
    id: "reportResult",
    summary: "Report what a released call gave",
    tokens: ["run"],
    body: resultBody,
    replies: { 204: "It is audited." },
  },
  {
    route: "POST /v1/run/cancel",
    id: "cancelCall",
    summary: "Give up on a parked call",
    tokens: ["run"],
    body: cancelBody,
    replies: { 204: "It is denied as `run_ended`." },
  },
  {
    route: "DELETE /v1/run",
    id: "endRun",
    summary: "End the run",
    tokens: ["run"],
    replies: { 204: "Its parked calls are denied." },
  },
];

const MCP_PATH = "v1/agents/{agent}/mcp";

export const MCP: Operation[] = [
  {
    route: `POST /${MCP_PATH}`,
    id: "mcp",
    summary: "Speak MCP over Streamable HTTP; an `mcp-router` takes the user's JWT",
    tokens: ["run", "user", "program"],
    body: record,
    replies: {
      200: ["A JSON-RPC reply, as JSON or as SSE.", { mediaType: "*/*", schema: json }],
      202: "A notification was taken.",
    },
  },
  ...(["GET", "DELETE"] as const).map(
    (method): Operation => ({
      route: `${method} /${MCP_PATH}`,
      id: `${method.toLowerCase()}McpSession`,
      summary: "Tells a 2025 client that there is no stream to listen to, and no session to end",
      tokens: [],
      replies: { 405: "Always." },
    }),
  ),
  {
    route: `GET /.well-known/oauth-protected-resource/${MCP_PATH}`,
    id: "getMcpResourceMetadata",
    summary: "Where to get a token for an `mcp-router`",
    tokens: [],
    replies: {
      200: [
        "As RFC 9728 has it.",
        z.object({
          resource: text,
          resource_name: text,
          authorization_servers: texts,
          scopes_supported: texts,
          bearer_methods_supported: texts,
        }),
      ],
    },
  },
];
