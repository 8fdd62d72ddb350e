import * as z from "zod";
import { RUN_FRAME_TYPES } from "../protocol/frames.ts";
import { isJsonObject, type JsonObject } from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import { parseDuration } from "../protocol/time.ts";

export const EFFECTS = ["read", "internal-write", "external-write", "destructive"] as const;

const MAX_DURATION_HOURS = 8760;
const DURATION_FORM = "must be a duration with a unit, such as 500ms, 90s, 2m or 1h30m";

const name = z
  .string()
  .min(1, "must not be empty")
  .max(LIMITS.idLength, `is longer than the limit of ${LIMITS.idLength} characters`);

const nameInUrl = name.regex(
  /^[A-Za-z0-9][\w.-]*$/,
  'is part of a URL, so it must start with a letter or digit and hold only those, "_", "." and "-"',
);

const condition = z.string();

export const duration = z
  .string(DURATION_FORM)
  .refine((text) => parseDuration(text) !== undefined, DURATION_FORM)
  .refine(
    (text) => (parseDuration(text) ?? 0) <= MAX_DURATION_HOURS * 3_600_000,
    `is longer than the limit of ${MAX_DURATION_HOURS}h`,
  );

const timeout = duration.refine((text) => parseDuration(text) !== 0, "must be longer than 0s");

const dottedPath = name.refine(
  (path) => !path.split(".").includes(""),
  "must be a dotted path, such as customer.card",
);

const secret = z.strictObject({
  secret: z
    .string()
    .regex(/^BACKEND_\w+$/, "must be the name of a secret that starts with BACKEND_"),
});

function someOf<T extends z.ZodType>(item: T): z.ZodArray<T> {
  return z.array(item).min(1, "must not be an empty list");
}

/** A mapping from names. Zod passes over `__proto__`, which would leave its value unchecked. */
function named<T extends z.ZodType>(item: T, key = name): z.ZodType<Record<string, z.output<T>>> {
  return z.preprocess(
    (value, context) => {
      if (isJsonObject(value) && Object.hasOwn(value, "__proto__")) {
        context.addIssue({ code: "custom", message: 'cannot have an entry named "__proto__"' });
      }
      return value;
    },
    z.record(key, item),
  );
}

const headers = named(z.union([z.string(), secret], "must be text or {secret: BACKEND_NAME}"));

const service = name
  .regex(/^[A-Za-z_]\w*$/, "must be the name of a service binding, such as BACKEND")
  .refine((it) => it !== "ASSETS", "must not be ASSETS, which holds the console");

const mcpServer = z.strictObject({
  name,
  url: z.string(),
  service: service.optional(),
  headers: headers.optional(),
  resources: z.boolean().optional(),
  prompts: z.boolean().optional(),
});

const backend = z.strictObject({
  url: z.string(),
  service: service.optional(),
  protocol: z.enum(["ai-sdk", "ag-ui", "frames"]),
  historyLimit: z.int().min(1).optional(),
  headers: headers.optional(),
  forwardAuthorization: z.boolean().optional(),
  threadIds: z.enum(["conversation", "client"]).optional(),
});

const provider = z.strictObject({ url: z.string(), key: secret });

const fact = z.strictObject({
  from: z.union([name, someOf(name)], "must be a tool or a list of tools"),
  where: condition.optional(),
  maxAge: timeout.optional(),
});

const tool = z.strictObject({
  name,
  match: name.regex(/\*/, 'must have a "*"; a single tool needs only its name').optional(),
  effect: z.enum(EFFECTS),
  description: z.string().optional(),
  category: name.optional(),
  inputSchema: z.custom<JsonObject>(isJsonObject, "must be a JSON Schema object").optional(),
  authorize: z.union([condition, z.boolean()], "must be a condition, true or false").optional(),
  facts: named(fact).optional(),
  auditFields: z.array(dottedPath).optional(),
  runsAt: z.enum(["provider", "client"]).optional(),
  summary: condition.optional(),
  editable: z.union([z.boolean(), z.literal("anyone")], "must be true, false or anyone").optional(),
  remember: z.union([condition, z.boolean()], "must be a condition, true or false").optional(),
  untrusted: z.boolean().optional(),
});

const agent = z.strictObject({
  type: z.enum(["ai-agent", "mcp-router"]).optional(),
  mode: z.enum(["enforce", "observe"]).optional(),
  backend: backend.optional(),
  attach: secret.optional(),
  mcp: someOf(mcpServer)
    .max(LIMITS.mcpServers, `has more than the limit of ${LIMITS.mcpServers} servers`)
    .optional(),
  mcpTimeout: timeout.optional(),
  approvals: z.literal("inbox").optional(),
  model: z.strictObject({ openai: provider.optional(), anthropic: provider.optional() }).optional(),
  authorizationPolicyId: name.optional(),
  delegates: z.array(name).optional(),
  tools: z.array(tool).optional(),
  authorizeTimeout: timeout.optional(),
  deferAfter: duration.optional(),
  claimTimeout: timeout.optional(),
  runTimeout: timeout.optional(),
  ifClosed: z.enum(["deny", "stop", "wait"]).optional(),
  disconnectGrace: duration.optional(),
  emit: z.array(z.enum([...RUN_FRAME_TYPES, "ready"])).optional(),
  stream: z.boolean().optional(),
  showMessage: z.boolean().optional(),
  memoryThreadId: condition.optional(),
  authorizeId: condition.optional(),
  authorizeAllow: condition.optional(),
});

const resourceType = z.strictObject({
  attributes: named(z.enum(["string", "number", "boolean", "list"])).optional(),
  columns: named(name).optional(),
});

const permission = z.strictObject({
  action: z.union([name, someOf(name)], 'must be an action, a list of actions or "*"'),
  resourceType: name,
  ids: someOf(name).optional(),
  when: condition.optional(),
});

const approvers = z.strictObject({
  roles: someOf(name).optional(),
  principals: condition.optional(),
  count: z.int().min(1).max(LIMITS.quorum).optional(),
  escalate: someOf(z.strictObject({ after: timeout, roles: someOf(name) }))
    .max(LIMITS.escalations, `has more than the limit of ${LIMITS.escalations} steps`)
    .optional(),
  remindEvery: timeout.optional(),
});

const obligation = z.discriminatedUnion(
  "kind",
  [
    z.strictObject({ kind: z.literal("requires-approval"), approvers: approvers.optional() }),
    z.strictObject({ kind: z.literal("redact"), fields: someOf(dottedPath) }),
  ],
  "must be {kind: requires-approval} or {kind: redact, fields: [...]}",
);

const restriction = permission.extend({
  id: name.refine(
    (id) => !/^(role|authorize|tenant):/.test(id),
    'must not start with "role:", "authorize:" or "tenant:", which name other rules in decisions',
  ),
  deny: z.string("must be the reason, as text").min(1, "must give a reason").optional(),
  obligations: someOf(obligation).optional(),
});

const role = z.strictObject({
  inherits: z.array(name).optional(),
  permissions: z.array(permission).optional(),
});

const total = z.strictObject({
  tools: someOf(name),
  sum: z.union([condition, z.number()], "must be an expression or a number"),
  per: z.enum(["conversation", "principal", "tenant"]),
  window: timeout,
});

const webhook = z.strictObject({
  url: z.string(),
  secret,
  consoleUrl: z.string().optional(),
  details: z.boolean().optional(),
});

const auditSink = z.strictObject({
  url: z.string(),
  format: z.enum(["ndjson", "otlp"]),
  headers: headers.optional(),
});

const channel = z.discriminatedUnion(
  "type",
  [
    z.strictObject({
      type: z.literal("slack"),
      tenants: someOf(name),
      botToken: secret,
      signingSecret: secret,
      channel: name.optional(),
      apiUrl: z.string().optional(),
      consoleUrl: z.string().optional(),
    }),
    z.strictObject({ type: z.literal("bot"), tenants: someOf(name), key: secret }),
  ],
  "must be slack or bot",
);

export const bundleSchema = z.strictObject({
  version: z.literal(1),
  defaultAgent: name.optional(),
  agents: named(agent, nameInUrl).optional(),
  resourceTypes: named(resourceType).optional(),
  totals: named(total).optional(),
  webhook: webhook.optional(),
  auditSink: auditSink.optional(),
  channels: named(channel, nameInUrl).optional(),
  defaultRoles: z.array(name).optional(),
  roles: named(role).optional(),
  restrictions: z.array(restriction).optional(),
  policies: named(z.strictObject({ restrictions: z.array(restriction) })).optional(),
});

export const tenantPolicySchema = z.strictObject({
  restrictions: z
    .array(restriction)
    .max(
      LIMITS.tenantRestrictions,
      `has more than the limit of ${LIMITS.tenantRestrictions} entries`,
    ),
});

/** The document as authored, with no defaults filled in. It is stored, so later releases open it. */
export type Bundle = z.output<typeof bundleSchema>;
export type AgentSpec = z.output<typeof agent>;
export type ToolSpec = z.output<typeof tool>;
export type FactSpec = z.output<typeof fact>;
export type TotalSpec = z.output<typeof total>;
export type Webhook = z.output<typeof webhook>;
export type AuditSink = z.output<typeof auditSink>;
export type Channel = z.output<typeof channel>;
export type SlackChannel = Extract<Channel, { type: "slack" }>;
export type ApproversSpec = z.output<typeof approvers>;
export type ObligationSpec = z.output<typeof obligation>;
export type PermissionSpec = z.output<typeof permission>;
export type RestrictionSpec = z.output<typeof restriction>;

export const DEFAULT_TIMEOUTS = {
  authorizeTimeout: "5m",
  claimTimeout: "24h",
  runTimeout: "1h",
  mcpTimeout: "50s",
} as const;

/** The resource types that a tenant's own restrictions cannot name. */
export const ADMINISTRATION_TYPES: readonly string[] = ["policy", "member"];

/**
 * What MCP servers have beside tools, with the action on each. These need no declaration either, but
 * they are not reserved, since a bundle of 0.1.0 may declare a type of the same name.
 */
export const MCP_ACTIONS = { mcp_resource: "read", mcp_prompt: "get" } as const;

/** The resource types that need no declaration, with the only actions that they have. */
export const BUILT_IN_ACTIONS: ReadonlyMap<string, readonly string[]> = new Map([
  ["conversation", ["open"]],
  ["tool", ["execute"]],
  ["audit", ["read"]],
  ["policy", ["read", "write", "evaluate"]],
  ["member", ["read", "write"]],
]);
