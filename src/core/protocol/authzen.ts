/** The messages of the OpenID AuthZEN Authorization API 1.0. Unknown keys are ignored, as it asks. */
import * as z from "zod";
import type { Obligation } from "./decision.ts";
import { jsonObject } from "./decision-requests.ts";
import type { ErrorCode } from "./errors.ts";
import { idSchema } from "./parse.ts";

const entity = z.object({ type: idSchema, id: idSchema, properties: jsonObject.nullish() });

export const evaluationBody = z.object({
  subject: entity,
  action: z.object({ name: idSchema, properties: jsonObject.nullish() }),
  resource: entity,
  context: jsonObject.nullish(),
});

/** The top level holds the defaults. An item is checked when it has been laid over them. */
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
