import * as z from "zod";
import type {
  Explanation,
  FactResult,
  PermissionResult,
  RestrictionResult,
} from "../../../src/tooling/explain/explanation.ts";
import {
  approvers,
  count,
  denialCode,
  flag,
  json,
  named,
  objectOf,
  obligations,
  resource,
  text,
  texts,
  time,
} from "./parts.ts";

const reading = z.union([
  z.object({ name: text, value: json }),
  z.object({ name: text, excerpt: text, length: count }),
  z.object({ name: text, error: text }),
]);

const finding = {
  result: z.enum(["matches", "no_match", "error"]),
  when: text.optional(),
  saw: z.array(named("Reading", reading)),
  error: text.optional(),
};

const ruleId = text.optional();
const needs = z.object({ requester: z.boolean(), approvers: z.array(approvers) });

export const explanation = named(
  "Explanation",
  objectOf<Explanation & { policyVersion: number; isMember?: boolean }>({
    policyVersion: count,
    isMember: z.boolean().optional().describe("Given if the roles were taken from the membership."),
    outcome: z.union([
      z.object({ is: z.literal("free"), ruleId, redacts: texts, observed: flag }),
      z.object({ is: z.literal("asks"), needs, askedBy: texts, observed: flag }),
      z.object({ is: z.literal("denied"), ruleId, code: denialCode, reason: text, observed: flag }),
      z.object({ is: z.literal("hidden"), observed: flag }),
    ]),
    request: z.object({
      principalId: text,
      tenantId: text,
      action: text,
      resource,
      agent: text.optional(),
      now: time,
    }),
    roles: z.array(
      z.union([
        z.object({ role: text, held: z.enum(["given", "default"]) }),
        z.object({ role: text, held: z.literal("inherited"), from: text }),
      ]),
    ),
    ignoredRoles: texts,
    permissions: z.array(objectOf<PermissionResult>({ role: text, ...finding })),
    otherRoles: texts,
    restrictions: z.array(
      objectOf<RestrictionResult>({
        id: text,
        source: z.enum(["bundle", "agent", "tenant", "gate"]),
        deny: text.optional(),
        obligations,
        ...finding,
      }),
    ),
    facts: z
      .array(
        objectOf<FactResult>({
          name: text,
          from: texts,
          where: text.optional(),
          isPresent: z.boolean(),
          source: z.object({ tool: text, at: time }).optional(),
        }),
      )
      .optional(),
    inputSchema: z.object({ fits: z.boolean(), problem: text.optional() }).optional(),
    totalsError: text.optional(),
    withheld: flag,
  }),
);
