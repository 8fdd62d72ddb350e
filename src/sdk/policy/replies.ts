/** A 200 from some other server must not pass for the gateway's answer. */
import * as z from "zod";
import type { Decision } from "../../core/policy/port.ts";
import type { ContextReply } from "../../core/protocol/decision-requests.ts";
import type { PermissionScope } from "../../core/protocol/scope.ts";

/** Checks the parts that say whose reply it is, and keeps the rest as the gateway wrote it. */
function shaped<T>(shape: z.ZodRawShape): z.ZodType<T> {
  const outline = z.object(shape);
  return z.custom<T>((value) => outline.safeParse(value).success);
}

export const contextReply: z.ZodType<ContextReply> = shaped({
  context: z.object({
    principalId: z.string(),
    tenantId: z.string(),
    roleIds: z.array(z.string()),
  }),
});

export const decisionReply: z.ZodType<Decision> = shaped({
  allow: z.boolean(),
  obligations: z.array(z.object({ kind: z.string() })),
  policyVersion: z.number(),
});

export const scopeReply: z.ZodType<PermissionScope> = shaped({
  tenantId: z.string(),
  filter: z.object({ op: z.string() }),
  redactions: z.array(z.unknown()),
  policyVersion: z.number(),
});

export const toolsReply = z.object({ tools: z.array(z.object({ name: z.string() })) });
