import * as z from "zod";
import { DEPLOYMENT_TENANT } from "../../core/audit/event.ts";
import { idSchema } from "../../core/protocol/parse.ts";

/** The console sets these itself. Another value would undo PKCE or the check of `state`. */
const OWN_PARAMETERS = new Set([
  "client_id",
  "code_challenge",
  "code_challenge_method",
  "nonce",
  "redirect_uri",
  "response_mode",
  "response_type",
  "scope",
  "state",
]);

const nameSchema = z.string().min(1, "must not be empty");

/** An issuer's `console`: the public client as which the console signs people in. */
const consoleClientSchema = z.strictObject({
  clientId: nameSchema,
  label: nameSchema.optional(),
  scope: z
    .string()
    .refine((scope) => scope.split(" ").includes("openid"), 'must include "openid"')
    .default("openid"),
  parameters: z
    .record(z.string(), z.string())
    .superRefine((parameters, context) => {
      for (const name of Object.keys(parameters).filter((it) => OWN_PARAMETERS.has(it))) {
        context.addIssue({ code: "custom", path: [name], message: "is set by the console" });
      }
    })
    .default({}),
  token: z.enum(["access", "id"]).default("access"),
  tokenOrigin: z
    .string()
    .refine(isHttpsOrigin, "must be an origin, such as https://auth.example.com")
    .optional(),
});

function isHttpsOrigin(text: string): boolean {
  return /^https:\/\/[\w.:-]+$/.test(text) && URL.parse(text)?.origin === text;
}

export const DEFAULT_TENANT = "default";
/** The prefix of the personal tenant that `tenantFallback` gives a user. */
export const PERSONAL_TENANT_PREFIX = "user:";

const LOOPBACK_HOST = /^(?:(?:.+\.)?localhost|127(?:\.\d+){3}|\[::1\])$/;
const KEY_URL_RULE = "must be an https URL (or http on loopback)";

/** Whoever can alter keys on their way here can sign in as anybody, so they travel over TLS. */
export function isKeyUrl(text: string): boolean {
  const url = URL.parse(text);
  if (!url || url.username || url.password) return false;
  return url.protocol === "https:" || (url.protocol === "http:" && isLoopback(text));
}

export function isLoopback(url: string): boolean {
  return LOOPBACK_HOST.test(URL.parse(url)?.hostname ?? "");
}

/** A tenant that a setting or a claim may name. */
export const namedTenantSchema: z.ZodType<string> = idSchema
  .refine((id) => id !== DEPLOYMENT_TENANT, `must not be the reserved "${DEPLOYMENT_TENANT}"`)
  .refine(
    (id) => !id.startsWith(PERSONAL_TENANT_PREFIX),
    `must not start with the reserved "${PERSONAL_TENANT_PREFIX}"`,
  );

const claimValuesSchema = z
  .record(
    nameSchema,
    z.union([z.string(), z.number(), z.boolean()], "must be a string, a number or a boolean"),
  )
  .default({});

const publicKeySchema = z
  .looseObject({ kty: z.string() })
  .refine(
    (key) => key.kty !== "oct" && !("d" in key),
    "must be a public key, not a private key or a shared secret",
  );

const issuerSchema = z
  .strictObject({
    issuer: nameSchema,
    audience: z.preprocess(
      (audience) => (typeof audience === "string" ? [audience] : audience),
      z.array(nameSchema).min(1, "must not be empty"),
    ),
    audienceClaim: nameSchema.default("aud"),
    jwksUrl: z.string().refine(isKeyUrl, KEY_URL_RULE).optional(),
    jwks: z.object({ keys: z.array(publicKeySchema).min(1, "must hold a key") }).optional(),
    tenant: namedTenantSchema.optional(),
    tenantClaim: nameSchema.optional(),
    tenantFallback: z.literal("subject").optional(),
    rolesClaim: nameSchema.optional(),
    rolesSeparator: z.string().min(1, "must not be empty; use null to split nothing").nullish(),
    requireClaims: claimValuesSchema,
    refuseClaims: claimValuesSchema,
    subjectPrefix: z.string().default(""),
    mcpScope: nameSchema.default("openid"),
    console: consoleClientSchema.optional(),
  })
  .refine((entry) => !(entry.jwks && entry.jwksUrl), "sets both jwks and jwksUrl; keep one")
  .refine((entry) => entry.jwks || entry.jwksUrl !== undefined || isKeyUrl(entry.issuer), {
    path: ["issuer"],
    error: `${KEY_URL_RULE} for discovery; or set jwksUrl or jwks`,
  })
  .refine((entry) => !entry.tenantFallback || entry.tenantClaim, {
    path: ["tenantFallback"],
    error: "needs tenantClaim",
  })
  .refine((entry) => !entry.console || isKeyUrl(entry.issuer), {
    path: ["issuer"],
    error: `${KEY_URL_RULE} for the console to sign in through it`,
  });

export type Issuer = z.output<typeof issuerSchema>;

export const issuersSchema: z.ZodType<Issuer[]> = z
  .preprocess(fromJsonText, z.array(issuerSchema).min(1, "must list at least one issuer"))
  .superRefine((issuers, context) => {
    for (const [index, issuer] of issuers.entries()) {
      for (const [earlierIndex, earlier] of issuers.slice(0, index).entries()) {
        const message = findClash(issuer, earlier, `AUTH_ISSUERS[${earlierIndex}]`);
        if (message) context.addIssue({ code: "custom", path: [index], message });
      }
    }
  });

function fromJsonText(value: unknown, context: z.RefinementCtx): unknown {
  if (typeof value !== "string") return value;
  try {
    return JSON.parse(value.trim());
  } catch {
    context.addIssue({ code: "custom", message: "is not valid JSON" });
    return z.NEVER;
  }
}

/** Two issuers clash only if they can give both the same tenant and the same principal. */
function findClash(a: Issuer, b: Issuer, nameOfB: string): string | undefined {
  if (a.issuer === b.issuer) {
    return `repeats the issuer of ${nameOfB}; give one entry a list as its audience`;
  }
  const [tenantA, tenantB] = [onlyTenantOf(a), onlyTenantOf(b)];
  const shareTenant = tenantA === undefined || tenantB === undefined || tenantA === tenantB;
  const shareIds =
    a.subjectPrefix.startsWith(b.subjectPrefix) || b.subjectPrefix.startsWith(a.subjectPrefix);
  if (!shareTenant || !shareIds) return undefined;
  return `could name the same principal as ${nameOfB}; give each a subjectPrefix that does not start the other's, or a different fixed tenant`;
}

function onlyTenantOf(issuer: Issuer): string | undefined {
  return issuer.tenant ?? (issuer.tenantClaim ? undefined : DEFAULT_TENANT);
}
