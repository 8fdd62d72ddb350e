import * as z from "zod";
import { sealStatusSchema } from "../../../src/core/audit/chain.ts";
import { AUDIT_KINDS, type AuditEvent } from "../../../src/core/audit/event.ts";
import type { AuditStats, ToolStats } from "../../../src/core/audit/stats.ts";
import type { UnknownCall } from "../../../src/core/protocol/outcomes.ts";
import { outcomeBody } from "../../../src/core/protocol/requests.ts";
import {
  auditQuery,
  auditStatsQuery,
  callsQuery,
  checkpointsQuery,
  tenantsQuery,
} from "../../../src/server/http/queries.ts";
import type { Operation } from "./operation.ts";
import { count, flag, named, objectOf, record, resource, text, time } from "./parts.ts";

const maybe = text.optional();

const event = objectOf<AuditEvent>({
  ...{ id: text, at: time, kind: z.enum(AUDIT_KINDS), tenantId: text, principalId: text },
  ...{ action: text, resource, policyVersion: count, code: maybe, reason: maybe, ruleId: maybe },
  ...{ agent: maybe, conversationId: maybe, runId: maybe, toolCallId: maybe },
  ...{ authorizationId: maybe, approverId: maybe, evaluatorId: maybe, inputDigest: maybe },
  ...{ callId: maybe, formatVersion: count.optional(), summary: maybe, via: maybe },
  ...{ replaces: maybe, waitedMs: z.number().optional(), observed: flag, input: record.optional() },
});

const outcomes = {
  unasked: count,
  approved: count,
  rejected: count,
  lapsed: count,
  refused: count,
};

const stats = objectOf<AuditStats>({
  since: time,
  until: time,
  complete: z.boolean(),
  bucketMs: count,
  buckets: z.array(z.object({ at: time, ...outcomes })),
  tools: z.array(
    objectOf<ToolStats>({
      tool: text,
      ...outcomes,
      ...{ asked: count, edited: count, remembered: count, wouldAsk: count, wouldRefuse: count },
      refusedAfterApproval: count,
      waitedMs: z.object({ median: z.number(), p90: z.number() }).optional(),
    }),
  ),
  toolsLeftOut: count,
});

const unknownCall = objectOf<UnknownCall>({
  ...{ callId: text, tool: text, agent: text, principalId: text, since: time },
  ...{ conversationId: maybe, runId: maybe, toolCallId: maybe, authorizationId: maybe },
  input: record.optional(),
});

const JOBS = ["sealed", "archived", "evicted", "pruned", "posted"] as const;

const maintenance = z.object({
  ...Object.fromEntries(JOBS.map((job) => [job, count.optional()])),
  more: z.boolean(),
  failures: z.array(z.object({ job: z.enum(JOBS), code: text, message: text })),
});

export const AUDIT: Operation[] = [
  {
    route: "GET /v1/admin/tenants/{tenant}/audit",
    id: "searchAudit",
    summary: "Search a tenant's audit log",
    tokens: ["admin", "user"],
    query: [auditQuery],
    replies: {
      200: [
        "A page, which can be short while `more` is true. Pass `next` as `after`, now or later.",
        z.object({
          events: z.array(named("AuditEvent", event)),
          next: text,
          more: z.boolean(),
          unsealed: z.array(text).optional(),
        }),
      ],
    },
  },
  {
    route: "GET /v1/admin/tenants/{tenant}/audit/stats",
    id: "getAuditStats",
    summary: "Count how calls ended, over time and by tool",
    tokens: ["admin", "user"],
    query: [auditStatsQuery(0)],
    replies: { 200: ["By default, for the last week.", named("AuditStats", stats)] },
  },
  {
    route: "GET /v1/admin/tenants/{tenant}/audit/seal",
    id: "getSealStatus",
    summary: "Say how much of a tenant's log is sealed",
    tokens: ["admin", "user"],
    replies: {
      200: [
        "Pass `through` on, to read just what is sealed.",
        named("SealStatus", sealStatusSchema),
      ],
    },
  },
  {
    route: "GET /v1/admin/tenants/{tenant}/audit/checkpoints",
    id: "listCheckpoints",
    summary: "List the signed checkpoints of a tenant's log",
    tokens: ["admin", "user"],
    query: [checkpointsQuery],
    replies: {
      200: [
        "Each is a JWS, oldest first. Pass `next` as `after`.",
        z.object({ checkpoints: z.array(text), next: text.nullable() }),
      ],
    },
  },
  {
    route: "POST /v1/admin/audit/seal",
    id: "sealAudit",
    summary: "Seal, archive, prune and post audit events now",
    tokens: ["admin"],
    replies: {
      200: [
        "How many events each job that is set up dealt with.",
        named("Maintenance", maintenance),
      ],
    },
  },
  {
    route: "GET /v1/admin/tenants",
    id: "listTenants",
    summary: "List the tenants that have an audit event or a document",
    tokens: ["admin"],
    query: [tenantsQuery],
    replies: {
      200: [
        "Their ids, in order. Pass `next` as `after`.",
        z.object({ tenants: z.array(text), next: text.nullable() }),
      ],
    },
  },
  {
    route: "GET /v1/admin/tenants/{tenant}/calls",
    id: "listUnknownCalls",
    summary: "List the writes that were released and whose result never came",
    tokens: ["admin", "user"],
    query: [callsQuery],
    replies: {
      200: [
        "Oldest first. Pass `next` as `after`.",
        z.object({ calls: z.array(named("UnknownCall", unknownCall)), next: text.nullable() }),
      ],
    },
  },
  {
    route: "POST /v1/admin/tenants/{tenant}/calls/{callId}/outcome",
    id: "settleOutcome",
    summary: "Record how such a call ended",
    tokens: ["admin", "user"],
    body: outcomeBody,
    replies: { 204: "It is audited as `executed`, and leaves the list." },
  },
];
