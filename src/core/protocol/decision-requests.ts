import * as z from "zod";
import type { Obligation } from "./decision.ts";
import type { ErrorCode } from "./errors.ts";
import { isJsonObject, type Json, type JsonObject } from "./json.ts";
import { idSchema, toolCallIdSchema } from "./parse.ts";

/** Taken as it is: a copy would drop `__proto__`. */
export const jsonObject = z.custom<JsonObject>(isJsonObject, "must be an object");

/** The same for every retry of one request, so that it is audited once. */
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

// The OpenID AuthZEN Authorization API 1.0, which requires unknown keys to be ignored.
const entity = z.object({ type: idSchema, id: idSchema, properties: jsonObject.nullish() });

export const evaluationBody = z.object({
  subject: entity,
  action: z.object({ name: idSchema, properties: jsonObject.nullish() }),
  resource: entity,
  context: jsonObject.nullish(),
});

/** The top level holds the defaults. Each item is checked after it is merged with them. */
export const evaluationsBody = evaluationBody.partial().extend({
  evaluations: z.array(jsonObject).nullish(),
  options: z
    .object({
      evaluations_semantic: z
        .enum(["execute_all", "deny_on_first_deny", "permit_on_first_permit"])
        .nullish(),
    })
    .nullish(),
});

export type Evaluation = z.output<typeof evaluationBody>;

export type EvaluationResult =
  | { decision: true }
  | {
      decision: false;
      context:
        | { code: string; reason: string; ruleId?: string; policyVersion: number }
        | { obligations: readonly Obligation[]; policyVersion: number }
        | { error: { status: number; code: ErrorCode; message: string } };
    };
