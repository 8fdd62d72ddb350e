import * as z from "zod";
import { isJsonObject, type Json, type JsonObject } from "./json.ts";
import { idSchema, toolCallIdSchema } from "./parse.ts";

/** Taken as it is: a copy would drop `__proto__`. */
export const jsonObject = z.custom<JsonObject>(isJsonObject, "must be an object");

/** The same for every retry of one question, so that it is audited once. */
const requestId = idSchema.optional();

export const canBody = z.object({
  action: idSchema,
  resource: z.object({
    type: idSchema,
    tenantId: idSchema,
    id: idSchema.optional(),
    attributes: jsonObject.optional(),
  }),
  input: z.custom<Json>().optional(),
  toolCallId: toolCallIdSchema.optional(),
  agent: idSchema.optional(),
  requestId,
});

export const filterToolsBody = z.object({ agent: idSchema, requestId });

export const scopeBody = z.object({
  resourceType: idSchema,
  action: idSchema.default("read"),
  sql: z.enum(["sqlite", "postgres"]).optional(),
  agent: idSchema.optional(),
  requestId,
});

export type CanRequest = z.output<typeof canBody>;
export type ScopeRequest = z.output<typeof scopeBody>;

/** `GET /v1/context`. It leaves out claims and attributes, which a backend has no right to read. */
export interface ContextReply {
  context: { principalId: string; tenantId: string; roleIds: string[]; conversationId?: string };
  /** The run's agent, or else the bundle's default. */
  agent?: string;
}
