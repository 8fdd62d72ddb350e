import * as z from "zod";
import type { Decision } from "../../../src/core/policy/port.ts";
import {
  type ContextReply,
  canBody,
  type EvaluationResult,
  evaluationBody,
  evaluationsBody,
  filterToolsBody,
  scopeBody,
} from "../../../src/core/protocol/decision-requests.ts";
import type { Filter, PermissionScope } from "../../../src/core/protocol/scope.ts";
import type { Operation } from "./operation.ts";
import { count, errorCode, json, named, objectOf, obligations, text, texts } from "./parts.ts";
import { context, listedTools } from "./runs.ts";

const decision: z.ZodType<Decision> = z.union([
  z.object({ allow: z.literal(true), ruleId: text, obligations, policyVersion: count }),
  z.object({
    allow: z.literal(false),
    code: z.enum([
      "cross_tenant",
      "no_permission",
      "restricted",
      "condition_error",
      "invalid_input",
      "paused",
      "unavailable",
    ]),
    reason: text,
    ruleId: text.optional(),
    obligations,
    policyVersion: count,
  }),
]);

const scalar = z.union([text, z.number(), z.boolean()]);

const filter: z.ZodType<Filter> = named(
  "Filter",
  z.union([
    z.object({ op: z.enum(["always", "never"]) }),
    z.object({ op: z.enum(["and", "or"]), filters: z.array(z.lazy(() => filter)) }),
    z.object({ op: z.enum(["present", "absent"]), field: text }),
    z.object({ op: z.enum(["eq", "ne", "lt", "le", "gt", "ge"]), field: text, value: scalar }),
    z.object({ op: z.enum(["in", "not_in"]), field: text, values: z.array(scalar) }),
    z.object({
      op: z.enum(["starts_with", "ends_with", "contains"]),
      field: text,
      value: text,
      negated: z.boolean(),
    }),
    z.object({
      op: z.enum(["has_any", "has_none", "has_only", "has_other"]),
      field: text,
      values: texts,
    }),
  ]),
);

const scope = objectOf<PermissionScope & { sql?: object }>({
  resourceType: text,
  tenantId: text,
  roleIds: texts,
  filter,
  redactions: z.array(z.object({ fields: texts, filter })),
  fields: z.record(
    text,
    z.object({ type: z.enum(["string", "number", "boolean", "list"]), column: text }),
  ),
  tenantColumn: text,
  policyVersion: count,
  sql: z.object({ text, params: z.array(json) }).optional(),
});

export const DECISIONS: Operation[] = [
  {
    route: "GET /v1/context",
    id: "getContext",
    summary: "Who the token names",
    tokens: ["user", "run"],
    replies: {
      200: [
        "The principal, and the run's agent or else the default one.",
        objectOf<ContextReply>({
          context: context.partial({ conversationId: true }),
          agent: text.optional(),
        }),
      ],
    },
  },
  {
    route: "POST /v1/can",
    id: "can",
    summary: "Decide one action on one resource",
    tokens: ["user", "run"],
    body: canBody,
    replies: {
      200: ["`allow` alone is not enough: honour the obligations.", named("Decision", decision)],
    },
  },
  {
    route: "POST /v1/filter-tools",
    id: "filterTools",
    summary: "List the tools of an agent that this principal may see",
    tokens: ["user", "run"],
    body: filterToolsBody,
    replies: { 200: ["The tools.", z.object({ tools: listedTools })] },
  },
  {
    route: "POST /v1/scope",
    id: "scope",
    summary: "Say which rows this principal may see",
    tokens: ["user", "run"],
    body: scopeBody,
    replies: { 200: ["A filter, and if asked its SQL.", named("Scope", scope)] },
  },
];

const evaluated: z.ZodType<EvaluationResult> = named(
  "EvaluationResult",
  z.union([
    z.object({ decision: z.literal(true) }),
    z.object({
      decision: z.literal(false),
      context: z.union([
        z.object({ code: text, reason: text, ruleId: text.optional(), policyVersion: count }),
        z.object({ obligations, policyVersion: count }),
        z.object({ error: z.object({ status: count, code: errorCode, message: text }) }),
      ]),
    }),
  ]),
);

export const AUTHZEN: Operation[] = [
  {
    route: "POST /access/v1/evaluation",
    id: "evaluate",
    summary: "Decide for a subject of the caller's tenant",
    tokens: ["user"],
    body: evaluationBody,
    replies: { 200: ["A decision with obligations is false.", evaluated] },
  },
  {
    route: "POST /access/v1/evaluations",
    id: "evaluateBatch",
    summary: "Decide several requests at once",
    tokens: ["user"],
    body: evaluationsBody,
    replies: {
      200: [
        "The results in order, or one result for a request with no `evaluations`.",
        z.union([z.object({ evaluations: z.array(evaluated) }), evaluated]),
      ],
    },
  },
  {
    route: "GET /.well-known/authzen-configuration",
    id: "getAuthzenConfiguration",
    summary: "Where the AuthZEN routes are",
    tokens: [],
    replies: {
      200: [
        "As Authorization API 1.0 has it.",
        z.object({
          policy_decision_point: text,
          access_evaluation_endpoint: text,
          access_evaluations_endpoint: text,
        }),
      ],
    },
  },
];
