/** A request that is only imagined, with everything but the policy that a decision on it rests on. */
import * as z from "zod";
import { jsonObject } from "../../core/protocol/decision-requests.ts";
import type { Json } from "../../core/protocol/json.ts";
import { idSchema, toolCallIdSchema } from "../../core/protocol/parse.ts";

export const principalSchema = z.strictObject({
  id: idSchema.default("somebody"),
  tenantId: idSchema.optional(),
  /** As a membership or a token gives them. The bundle adds its defaults and what they inherit. */
  roles: z.array(idSchema).optional(),
  attributes: jsonObject.optional(),
  claims: jsonObject.optional(),
});

const resourceSchema = z.strictObject({
  type: idSchema.refine(
    (type) => type !== "tool",
    "a tool is named with `tool`, not as a resource",
  ),
  id: idSchema.optional(),
  /** By default the principal's own. */
  tenantId: idSchema.optional(),
  attributes: jsonObject.optional(),
});

export interface ToolCall {
  /** By default the bundle's `defaultAgent`. */
  agent?: string;
  tool: string;
  input: Json;
  toolCallId?: string;
}

export interface ResourceCall {
  /** The agent that is acting, if one is. */
  agent?: string;
  action: string;
  resource: z.output<typeof resourceSchema>;
}

/** One object rather than a union, whose errors could not say which field is wrong. */
export const callSchema = z
  .strictObject({
    agent: idSchema.optional(),
    tool: idSchema.optional(),
    input: z.custom<Json>().optional(),
    toolCallId: toolCallIdSchema.optional(),
    action: idSchema.optional(),
    resource: resourceSchema.optional(),
  })
  .transform((call, context): ToolCall | ResourceCall => {
    const { agent, tool, input, toolCallId, action, resource } = call;
    if (tool && !action && !resource) {
      return { agent, tool, input: input === undefined ? {} : input, toolCallId };
    }
    if (action && resource && !tool && !toolCallId && input === undefined) {
      return { agent, action, resource };
    }
    const message = "must be either a tool with its input, or an action and a resource";
    context.addIssue({ code: "custom", message });
    return z.NEVER;
  });

export const situationSchema = z.strictObject({
  principal: principalSchema.prefault({}),
  call: callSchema,
  facts: jsonObject.optional(),
  /** A total that is left out is 0. */
  totals: z.record(idSchema, z.number("must be a number").min(0, "is never negative")).optional(),
  history: z
    .strictObject({ untrusted: z.boolean().default(false), tools: z.array(idSchema).default([]) })
    .optional(),
  now: z.iso
    .datetime({ offset: true, error: "must be a time with its zone, such as 2026-12-01T09:30:00Z" })
    .optional(),
});

export type Situation = z.output<typeof situationSchema>;
