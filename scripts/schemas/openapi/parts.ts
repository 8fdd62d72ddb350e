/**
 * The routes check requests with zod, and replies with the compiler. So a reply's schema is written
 * here, tied to the reply's type, and a test holds real replies against it.
 */
import * as z from "zod";
import { type Approvers, DENIAL_CODES } from "../../../src/core/protocol/decision.ts";
import { ERROR_STATUS, type ErrorCode } from "../../../src/core/protocol/errors.ts";
import type { Json, JsonObject } from "../../../src/core/protocol/json.ts";

export const components = z.registry<{ id: string }>();

/** Lists a schema under `components`, so that it is referred to and not repeated. */
export function named<T extends z.ZodType>(id: string, schema: T): T {
  components.add(schema, { id });
  return schema;
}

/** Does not compile unless it is given exactly the keys of `T`. */
export function objectOf<T>(shape: { [Key in keyof T]-?: z.ZodType<T[Key]> }): z.ZodType<T> {
  return z.object(shape as z.ZodRawShape) as z.ZodType<T>;
}

export const text = z.string();
export const texts = z.array(text);
export const count = z.int().min(0);
export const time = z.string().meta({ format: "date-time" });
export const flag = z.literal(true).optional();
export const json = z.custom<Json>((value) => value !== undefined);
export const record: z.ZodType<JsonObject> = z.record(text, json);
export const resource = z.object({ type: text, id: text.optional() });
export const effect = z.enum(["read", "internal-write", "external-write", "destructive"]);
export const runsAt = z.enum(["provider", "client"]).optional();

export const errorCode = named("ErrorCode", z.enum(Object.keys(ERROR_STATUS) as ErrorCode[]));
export const runErrorCode = z.union([
  errorCode,
  z.enum(["run_interrupted", "run_timeout", "paused"]),
]);

export const denialCode = named("DenialCode", z.enum(DENIAL_CODES));

export const approvers = named(
  "Approvers",
  objectOf<Approvers>({
    roles: texts,
    count: count.optional(),
    principals: texts.optional(),
    escalate: z.array(z.object({ after: text, roles: texts })).optional(),
    remindEvery: text.optional(),
  }),
);

export const obligations = z.array(
  named(
    "Obligation",
    z.union([
      z.object({ kind: z.literal("requires-approval"), approvers: approvers.optional() }),
      z.object({ kind: z.literal("redact"), fields: texts }),
    ]),
  ),
);

export const nextPage = text.nullable().describe("Pass it as `after` for the next page.");
export const changed = named("Change", z.object({ policyVersion: count }));

export const problemFields = {
  path: text,
  message: text,
  severity: z.enum(["error", "warning"]),
  code: text,
  line: count,
  column: count,
  example: json.optional(),
};

export const errorReply = named(
  "Error",
  z.object({
    error: z.object({
      code: errorCode,
      message: text,
      details: z
        .union([
          z.array(z.object(problemFields).partial().extend({ path: text, message: text })),
          z.object({ state: z.enum(["pending", "denied", "claimed"]) }),
        ])
        .optional(),
    }),
  }),
);
