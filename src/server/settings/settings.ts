import * as z from "zod";
import { CountersignError } from "../../core/protocol/errors.ts";
import { checkWith, listProblems } from "../../core/protocol/parse.ts";
import { parseDuration } from "../../core/protocol/time.ts";
import { type Issuer, issuersSchema } from "./issuers.ts";

/** The Worker's bindings, as Cloudflare hands them over: nothing here has been checked yet. */
export interface Env {
  DB: D1Database;
  CONVERSATIONS: DurableObjectNamespace;
  TENANTS: DurableObjectNamespace;
  /** Static assets, with the console under /console/. Nothing else needs it. */
  ASSETS?: Fetcher;
  /** Holds sealed audit events, so that D1 need keep only the recent ones. */
  AUDIT_ARCHIVE?: R2Bucket;
  /** Carries audit events to D1 in shared batches. This Worker must be its consumer. */
  AUDIT_QUEUE?: Queue<string>;
  AUTH_ISSUERS?: unknown;
  ADMIN_TOKEN?: string;
  RUN_TOKEN_SECRET?: string;
  /** Still accepted, so that the secret can be changed while runs are open. */
  RUN_TOKEN_SECRET_PREVIOUS?: string;
  ALLOWED_ORIGINS?: string;
  JURISDICTION?: string;
  RATE_LIMIT?: string | number;
  TRANSCRIPT_RETENTION?: string;
  AUDIT_RETENTION?: string;
  AUDIT_SIGNING_KEY?: string;
  AUDIT_WINDOW?: string;
  AUDIT_WINDOW_MB?: string | number;
  LOG_REQUESTS?: string;
  [backendSecret: `BACKEND_${string}`]: string | undefined;
}

export type AllowedOrigins = "any" | string[];

/** Reads `ALLOWED_ORIGINS`, spelling each origin as a browser sends it. */
export const allowedOriginsSchema: z.ZodType<AllowedOrigins> = z
  .string()
  .default("")
  .transform((text, context) => {
    if (["", "*"].includes(text.trim())) return "any";
    const entries = text.split(",").filter((entry) => entry.trim() !== "");
    return entries.flatMap((entry, index) => {
      const origin = originOf(entry);
      if (origin) return [origin];
      const message = "must be an origin such as https://app.example.com, with no path or wildcard";
      context.addIssue({ code: "custom", path: [index], message });
      return [];
    });
  });

function originOf(entry: string): string | undefined {
  const url = URL.parse(entry.trim());
  if (!url?.host || /\*|%2A/.test(url.host)) return undefined;
  // Not `url.origin`, which is "null" for an app's own scheme, such as capacitor://localhost.
  const origin = `${url.protocol}//${url.host}`;
  return url.href === origin || url.href === `${origin}/` ? origin : undefined;
}

export const jurisdictionSchema: z.ZodType<DurableObjectJurisdiction | undefined> = z
  .enum(["eu", "us", "fedramp", "fedramp-high"], "must be eu, us, fedramp or fedramp-high")
  .optional();

export interface Settings {
  issuers: Issuer[];
  adminToken: string;
  /** The first signs. Any verifies. */
  runTokenSecrets: [string, ...string[]];
  allowedOrigins: AllowedOrigins;
  requestsPerMinute: number;
  transcriptRetentionMs: number;
  auditRetentionMs: number | undefined;
  auditSigningKey: string | undefined;
  /** How long archived events stay in D1, and how large it may be. */
  auditWindow: { ms: number; bytes: number };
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

/** PKCS #8, in base64. */
const ED25519_PRIVATE_KEY = /^MC4CAQAwBQYDK2VwBCIEI[A-Za-z0-9+/]{43}$/;

const envSchema = z.object({
  DB: bindingSchema("a D1 database", "prepare"),
  CONVERSATIONS: bindingSchema("the Durable Object class Conversation", "idFromName"),
  TENANTS: bindingSchema("the Durable Object class Tenant", "idFromName"),
  ADMIN_TOKEN: secretSchema,
  RUN_TOKEN_SECRET: secretSchema,
  RUN_TOKEN_SECRET_PREVIOUS: secretSchema.optional(),
  ALLOWED_ORIGINS: allowedOriginsSchema,
  JURISDICTION: jurisdictionSchema,
  RATE_LIMIT: z.coerce
    .number("must be a number of requests a minute")
    .int()
    .min(1)
    .default(600_000),
  TRANSCRIPT_RETENTION: retentionSchema.prefault("2160h"),
  AUDIT_RETENTION: retentionSchema.optional(),
  AUDIT_SIGNING_KEY: secretSchema
    .regex(ED25519_PRIVATE_KEY, "must be the privateKey that `countersign audit keygen` prints")
    .optional(),
  AUDIT_ARCHIVE: bindingSchema("an R2 bucket", "createMultipartUpload").optional(),
  AUDIT_QUEUE: bindingSchema("a queue", "sendBatch").optional(),
  AUDIT_WINDOW: retentionSchema.prefault("720h"),
  AUDIT_WINDOW_MB: z.coerce.number("must be a number of megabytes").positive().default(5000),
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
    auditSigningKey: checked.value.AUDIT_SIGNING_KEY,
    auditWindow: { ms: checked.value.AUDIT_WINDOW, bytes: checked.value.AUDIT_WINDOW_MB * 1e6 },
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

/** The binding that a bundle names as `service`. A missing one never falls back to the network. */
export function serviceBinding(env: Env, name: string | undefined): Fetcher | undefined {
  if (name === undefined) return undefined;
  const binding: Partial<Fetcher> | undefined = Reflect.get(env, name);
  if (typeof binding?.fetch === "function") return binding as Fetcher;
  throw new CountersignError(
    "capability_unavailable",
    `the service ${name} is not bound; add it under [[services]] in wrangler.toml`,
  );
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
