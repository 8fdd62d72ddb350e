/** The query strings of the routes. */
import { base64url } from "jose";
import * as z from "zod";
import { AUDIT_KINDS } from "../../core/audit/event.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { idSchema, toolCallIdSchema } from "../../core/protocol/parse.ts";
import { seqParameter } from "../../core/protocol/requests.ts";

const CURSOR_RADIX = 36;
const DEFAULT_LIMIT = 100;

const cursorSchema = z
  .string()
  .regex(/^c[0-9a-z]{1,11}$/, "must be the `next` of an earlier page")
  .transform((cursor) => Number.parseInt(cursor.slice(1), CURSOR_RADIX));

export function cursorOf(position: number): string {
  return `c${position.toString(CURSOR_RADIX)}`;
}

function limitSchema(most: number): z.ZodType<number> {
  const range = `must be a whole number from 1 to the limit of ${most}`;
  return z.coerce.number(range).int(range).min(1, range).max(most, range).default(DEFAULT_LIMIT);
}

export const pageQuery = z.strictObject({
  limit: limitSchema(LIMITS.listPage),
  after: cursorSchema.optional(),
});

export const callsQuery = pageQuery.extend({
  state: z.literal("unknown", "must be `unknown`, the one state that can be listed"),
});

export const pausesQuery = pageQuery.omit({ limit: true });
export const liftQuery = z.strictObject({ tenant: idSchema.optional() });

const timeSchema = z
  .union(
    [z.iso.datetime({ offset: true }), z.iso.date()],
    "must be an ISO 8601 date or time, such as 2026-01-31T09:00:00Z",
  )
  .transform(Date.parse);

export const auditQuery = z.strictObject({
  limit: limitSchema(LIMITS.auditPage),
  order: z.enum(["oldest", "newest"]).optional(),
  after: cursorSchema.optional(),
  through: cursorSchema.optional(),
  kind: z.enum(AUDIT_KINDS).optional(),
  since: timeSchema.optional(),
  until: timeSchema.optional(),
  principalId: idSchema.optional(),
  conversationId: idSchema.optional(),
  runId: idSchema.optional(),
  callId: idSchema.optional(),
  toolCallId: toolCallIdSchema.optional(),
  authorizationId: idSchema.optional(),
  approverId: idSchema.optional(),
  resourceId: idSchema.optional(),
  q: idSchema.optional(),
});

export const checkpointsQuery = auditQuery.pick({ after: true, through: true });

/** It is safe in an address as it is, whatever the tenant's id. */
export function tenantCursorOf(tenantId: string): string {
  return `t${base64url.encode(tenantId)}`;
}

export const tenantsQuery = pageQuery.extend({
  after: z
    .string()
    .regex(/^t([\w-]{4})*([\w-]{2,4})$/, "must be the `next` of an earlier page")
    .transform((cursor) => new TextDecoder().decode(base64url.decode(cursor.slice(1))))
    .optional(),
});

const WEEK_MS = 7 * 86_400_000;

export function auditStatsQuery(now: number): z.ZodType<{ since: number; until: number }> {
  return z
    .strictObject({ since: timeSchema.optional(), until: timeSchema.optional() })
    .transform(({ since, until = now + 1 }) => ({ since: since ?? until - WEEK_MS, until }))
    .refine(({ since, until }) => since < until, {
      path: ["since"],
      error: "must be before `until`, which by default is now",
    });
}

export const inboxQuery = z.strictObject({
  after: seqParameter.default(0),
  limit: seqParameter.pipe(z.number().min(1).max(LIMITS.inboxPage)).default(100),
  order: z.enum(["oldest", "needsYou"]).optional(),
});

export const socketQuery = z.object({ after: seqParameter.optional() });
export const transcriptQuery = z.object({ before: seqParameter.optional() });
