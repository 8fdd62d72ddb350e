import * as z from "zod";
import type { ClientFrame } from "./frames.ts";
import { isJsonObject, type Json, type JsonObject } from "./json.ts";
import { LIMITS, TIMING } from "./limits.ts";
import { KNOWN_OUTCOMES } from "./outcomes.ts";
import { idSchema, toolCallIdSchema } from "./parse.ts";
import type { CallRequest, CallResult } from "./runs.ts";
import { parseDuration } from "./time.ts";
import { hasHistory } from "./transcript.ts";

/** Bodies come out of `JSON.parse`, so a value is taken as it is: a copy would drop `__proto__`. */
const json = z.custom<Json>((value) => value !== undefined, "is required");

const messageText = z.string().min(1, "must not be empty");

/** It is checked and not copied, so that it reaches the backend intact. */
export const clientBodySchema = z
  .custom<JsonObject>(isJsonObject, { error: "must be a JSON object", abort: true })
  .refine(
    ({ messages }) =>
      messages === undefined ||
      (Array.isArray(messages) && messages.length > 0 && messages.every(isJsonObject)),
    { path: ["messages"], error: "must be a list of one or more objects" },
  );

const messageFrame = z
  .object({
    type: z.literal("message"),
    id: idSchema.optional(),
    text: messageText.optional(),
    body: clientBodySchema.optional(),
  })
  .refine(({ text, body }) => text !== undefined || hasHistory(body), {
    path: ["text"],
    error: "is required",
  });

const answerNote = z
  .string()
  .max(LIMITS.noteLength, `is longer than the limit of ${LIMITS.noteLength} characters`);

export const answerBody = z.object({
  allow: z.boolean(),
  note: answerNote.optional(),
  input: json.optional(),
  remember: z
    .string()
    .refine((text) => parseDuration(text), "must be a duration with a unit, such as 90s or 10m")
    .refine((text) => (parseDuration(text) ?? 0) <= TIMING.grantMs, "is past the limit of 24h")
    .optional(),
});

/** A `seq` in a query string. */
export const seqParameter = z
  .string()
  .regex(/^\d{1,15}$/, "must be a whole number")
  .transform(Number);

export const clientFrame: z.ZodType<ClientFrame> = z.discriminatedUnion(
  "type",
  [
    messageFrame,
    answerBody.extend({
      type: z.literal("answer"),
      authorizationId: idSchema,
      id: idSchema.optional(),
    }),
    z.object({
      type: z.literal("stop"),
      id: idSchema.optional(),
      drop: z.array(idSchema).max(LIMITS.droppedMessages).optional(),
    }),
    z.object({ type: z.literal("auth"), token: z.string().min(1).max(LIMITS.tokenLength) }),
  ],
  { error: 'must be an object whose `type` is "message", "answer", "stop" or "auth"' },
);

export const openRunBody = z.object({ agent: idSchema });

export const resumeBody = openRunBody.extend({ resumeId: idSchema });

export const outcomeBody = z.strictObject({
  outcome: z.enum(KNOWN_OUTCOMES),
  note: answerNote.optional(),
});

const instant = z.iso
  .datetime({ offset: true, error: "must be an ISO 8601 time, such as 2026-01-31T09:00:00Z" })
  .transform((time) => new Date(time).toISOString());

export const pauseBody = z.strictObject({
  reason: z
    .string()
    .trim()
    .min(1, "must say why")
    .max(
      LIMITS.pauseReasonLength,
      `is longer than the limit of ${LIMITS.pauseReasonLength} characters`,
    ),
  agent: idSchema.optional(),
  tool: idSchema.optional(),
  tenantId: idSchema.optional(),
  principalId: idSchema.optional(),
});

export const keyBody = z.strictObject({
  principalId: idSchema,
  agent: idSchema,
  expiresAt: instant.optional(),
});

export const discoveryBody = z.object({
  agent: idSchema,
  tools: z.array(idSchema).optional(),
  unguarded: z.array(idSchema).optional(),
});

const facts = z.custom<JsonObject>(isJsonObject, "must be a JSON object");

export const callBody: z.ZodType<CallRequest> = z.object({
  toolCallId: toolCallIdSchema,
  tool: idSchema,
  input: json,
  attempt: idSchema,
  waitSeconds: z
    .number()
    .min(0)
    .transform((seconds) => Math.min(seconds, TIMING.maxWaitSeconds))
    .optional(),
  honours: z.array(idSchema).optional(),
  facts: facts.optional(),
  listApprovals: z.boolean().optional(),
  canDefer: z.boolean().optional(),
  refreshesFacts: z.boolean().optional(),
  edited: z.object({ input: json, facts }).optional(),
});

export const resultBody: z.ZodType<CallResult> = z.object({
  attempt: idSchema,
  output: json.default(null),
  isError: z.boolean().default(false),
});

export const cancelBody = z.object({ attempt: idSchema });

export const messageBody = z.object({ message: messageText });
export const answerFields = answerBody.omit({ allow: true });

export const membershipBody = z.strictObject({
  roles: z.array(idSchema).transform((roles) => [...new Set(roles)]),
  // Not z.record, which drops a key named __proto__.
  attributes: z.custom<JsonObject>(isJsonObject, "expected an object").optional(),
  temporaryRoles: z.array(z.strictObject({ role: idSchema, until: instant })).optional(),
  identities: z
    .record(idSchema, idSchema)
    .refine(
      (identities) => Object.keys(identities).length <= LIMITS.identities,
      `has more than the limit of ${LIMITS.identities} entries`,
    )
    .optional(),
});

export const botAnswerBody = z.strictObject({
  tenantId: idSchema,
  user: idSchema,
  allow: z.boolean(),
  note: answerNote.optional(),
});

export const linkRequestBody = z.strictObject({
  user: z.string().regex(/^[UW][A-Z0-9]{2,40}$/, "must be a Slack member ID, such as U012AB3CDE"),
});

export const linkBody = z.strictObject({ code: idSchema });
