import type * as z from "zod";
import type { Identity } from "../../core/protocol/identity.ts";
import { isJsonObject, type Json, type JsonObject } from "../../core/protocol/json.ts";
import { checkWith, idSchema, listProblems } from "../../core/protocol/parse.ts";
import {
  DEFAULT_TENANT,
  type Issuer,
  namedTenantSchema,
  PERSONAL_TENANT_PREFIX,
} from "../settings/issuers.ts";
import { checkAudience } from "./audience.ts";
import { claimedRolesOf } from "./claimed-roles.ts";
import { findClaim, hasClaim, integerAsText, refusal, requireClaim } from "./read-claim.ts";

/** Who a token with a good signature names, by its issuer's entry in `AUTH_ISSUERS`. */
export function identityOf(
  issuer: Issuer,
  claims: JsonObject,
  now: number,
  mcpAgent?: string,
): Identity {
  const expiresAt = expiryOf(claims, now);
  checkAudience(issuer, claims, mcpAgent);
  checkClaimRules(issuer, claims);
  const subject = readId(idSchema, requireClaim(claims, "sub"), `the token's "sub" claim`);
  const principalId = readId(idSchema, issuer.subjectPrefix + subject, "subjectPrefix + sub");
  const tenantId = tenantOf(issuer, claims, principalId);
  const claimedRoles = claimedRolesOf(issuer, claims, tenantId);
  return { principalId, tenantId, claimedRoles, claims, expiresAt };
}

function expiryOf(claims: JsonObject, now: number): number {
  const exp = requireClaim(claims, "exp");
  if (typeof exp !== "number" || !Number.isFinite(exp * 1000)) {
    throw refusal(`the token's "exp" claim is not a time`);
  }
  if (exp * 1000 <= now) throw refusal("the token has expired");
  return exp * 1000;
}

function checkClaimRules({ requireClaims, refuseClaims }: Issuer, claims: JsonObject): void {
  for (const [name, value] of Object.entries(requireClaims)) {
    if (hasClaim(claims, name, value)) continue;
    throw refusal(
      `the token's "${name}" claim lacks the value that requireClaims in AUTH_ISSUERS asks for`,
    );
  }
  for (const [name, value] of Object.entries(refuseClaims)) {
    if (!hasClaim(claims, name, value)) continue;
    throw refusal(
      `the token's "${name}" claim has a value that refuseClaims in AUTH_ISSUERS lists`,
    );
  }
  // Clerk signs a token for such a session, which its own SDKs treat as signed out.
  if (hasClaim(claims, "sts", "pending")) {
    throw refusal(`the user has not finished signing in: the token's "sts" claim is "pending"`);
  }
}

function tenantOf(issuer: Issuer, claims: JsonObject, principalId: string): string {
  const { tenant, tenantClaim, tenantFallback } = issuer;
  if (tenant || !tenantClaim) return tenant ?? DEFAULT_TENANT;
  const what = `the token's tenant claim "${tenantClaim}"`;
  const [claimed, ...others] = tenantsIn(claims, tenantClaim);
  if (others.length > 0) throw refusal(`${what} names several tenants; ask for a token for one`);
  if (claimed !== undefined) return readId(namedTenantSchema, claimed, what);
  if (!tenantFallback) throw refusal(`the token has no "${tenantClaim}" claim to name its tenant`);
  return readId(idSchema, PERSONAL_TENANT_PREFIX + principalId, "the user's own tenant id");
}

function tenantsIn(claims: JsonObject, name: string): Json[] {
  const claimed = findClaim(claims, name) ?? [];
  // Keycloak's claim alone: the key of any other object may be a field's name, which all users share.
  if (name === "organization" && isJsonObject(claimed)) {
    if (Object.values(claimed).every(isJsonObject)) return Object.keys(claimed);
  }
  return [claimed].flat();
}

function readId(schema: z.ZodType<string>, value: Json, what: string): string {
  const checked = checkWith(schema, integerAsText(value));
  if (checked.ok) return checked.value;
  throw refusal(`${what} is invalid: ${listProblems(checked.problems)}`);
}
