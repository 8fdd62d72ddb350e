import * as z from "zod";
import { CountersignError } from "../../core/protocol/errors.ts";
import { checkWith, listProblems } from "../../core/protocol/parse.ts";
import { parseDuration } from "../../core/protocol/time.ts";
import type { Env } from "./env.ts";
import { type Issuer, issuersSchema } from "./issuers.ts";
import { type AllowedOrigins, allowedOriginsSchema } from "./origins.ts";

export interface Settings {
  issuers: Issuer[];
  adminToken: string;
  /** The first signs. Any verifies. */
  runTokenSecrets: [string, ...string[]];
  allowedOrigins: AllowedOrigins;
  requestsPerMinute: number;
  transcriptRetentionMs: number;
  auditRetentionMs: number | undefined;
}

// A secret piped from a file ends in a newline, which no header can carry.
const secretSchema = z.string().trim().min(1, "must not be empty");

const retentionSchema = z
  .string()
  .transform(parseDuration)
  .pipe(z.number("must be a duration with a unit, such as 720h").positive());

function bindingSchema(kind: string, method: string): z.ZodType {
  return z
    .custom<Record<string, unknown> | undefined>()
    .refine(
      (binding) => typeof binding?.[method] === "function",
      `must be bound to ${kind} in wrangler.toml`,
    );
}

const envSchema = z.object({
  DB: bindingSchema("a D1 database", "prepare"),
  CONVERSATIONS: bindingSchema("the Durable Object class Conversation", "idFromName"),
  TENANTS: bindingSchema("the Durable Object class Tenant", "idFromName"),
  ADMIN_TOKEN: secretSchema,
  RUN_TOKEN_SECRET: secretSchema,
  RUN_TOKEN_SECRET_PREVIOUS: secretSchema.optional(),
  ALLOWED_ORIGINS: allowedOriginsSchema,
  RATE_LIMIT: z.coerce
    .number("must be a number of requests a minute")
    .int()
    .min(1)
    .default(600_000),
  TRANSCRIPT_RETENTION: retentionSchema.prefault("2160h"),
  AUDIT_RETENTION: retentionSchema.optional(),
  LOG_REQUESTS: z.enum(["failed", "all"]).optional(),
  // Last, so that its many possible problems crowd no other setting out of the error.
  AUTH_ISSUERS: issuersSchema,
});

const validated = new WeakMap<Env, Settings>();

/** Throws `capability_unavailable`, naming each setting that is missing or invalid. */
export function settingsOf(env: Env): Settings {
  const settings = validated.get(env) ?? validate(env);
  validated.set(env, settings);
  return settings;
}

/** Reads this one setting alone, so that the administrator can be told what else is wrong. */
export function adminTokenOf(env: Env): string {
  const token = secretSchema.safeParse(env.ADMIN_TOKEN);
  if (token.success) return token.data;
  throw new CountersignError("capability_unavailable", "the gateway has no ADMIN_TOKEN");
}

function validate(env: Env): Settings {
  const checked = checkWith(envSchema, env);
  if (!checked.ok) {
    throw new CountersignError(
      "capability_unavailable",
      `the gateway's settings need fixing (see docs/guides/deploy.md): ${listProblems(checked.problems)}`,
      checked.problems,
    );
  }
  const { RUN_TOKEN_SECRET: current, RUN_TOKEN_SECRET_PREVIOUS: previous } = checked.value;
  return {
    issuers: checked.value.AUTH_ISSUERS,
    adminToken: checked.value.ADMIN_TOKEN,
    runTokenSecrets: previous ? [current, previous] : [current],
    allowedOrigins: checked.value.ALLOWED_ORIGINS,
    requestsPerMinute: checked.value.RATE_LIMIT,
    transcriptRetentionMs: checked.value.TRANSCRIPT_RETENTION,
    auditRetentionMs: checked.value.AUDIT_RETENTION,
  };
}

/** The value of a secret that a bundle names. No bundle can reach the gateway's own secrets. */
export function backendSecret(env: Env, name: string): string {
  if (!isBackendSecretName(name)) {
    throw new CountersignError(
      "capability_unavailable",
      `a bundle may name only BACKEND_* secrets, not ${name}`,
    );
  }
  const secret = secretSchema.safeParse(env[name]);
  if (secret.success) return secret.data;
  throw new CountersignError(
    "capability_unavailable",
    `the secret ${name} is not set; run \`wrangler secret put ${name}\`, or add it to .dev.vars`,
  );
}

/** The headers that a bundle gives a backend or an MCP server, with their secrets filled in. */
export function backendHeaders(
  env: Env,
  configured: Readonly<Record<string, string | { secret: string }>>,
): Headers {
  const headers = new Headers();
  for (const [name, value] of Object.entries(configured)) {
    headers.set(name, typeof value === "string" ? value : backendSecret(env, value.secret));
  }
  return headers;
}

/** The secret, and while it is being changed also `<name>_PREVIOUS`. */
export function rotatingSecrets(env: Env, name: string): string[] {
  const previous = `${name}_PREVIOUS`;
  const isRotating = isBackendSecretName(previous) && env[previous] !== undefined;
  return (isRotating ? [name, previous] : [name]).map((it) => backendSecret(env, it));
}

function isBackendSecretName(name: string): name is `BACKEND_${string}` {
  return name.startsWith("BACKEND_");
}
