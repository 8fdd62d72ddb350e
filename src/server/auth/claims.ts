import type * as z from "zod";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { isJsonObject, type Json, type JsonObject, ownEntry } from "../../core/protocol/json.ts";
import { checkWith, idSchema, listProblems } from "../../core/protocol/parse.ts";
import {
  DEFAULT_TENANT,
  type Issuer,
  namedTenantSchema,
  PERSONAL_TENANT_PREFIX,
} from "../settings/issuers.ts";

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
    throw unauthorized(`the token's "exp" claim is not a time`);
  }
  if (exp * 1000 <= now) throw unauthorized("the token has expired");
  return exp * 1000;
}

function checkClaimRules({ requireClaims, refuseClaims }: Issuer, claims: JsonObject): void {
  for (const [name, value] of Object.entries(requireClaims)) {
    if (hasClaim(claims, name, value)) continue;
    throw unauthorized(
      `the token's "${name}" claim lacks the value that requireClaims in AUTH_ISSUERS asks for`,
    );
  }
  for (const [name, value] of Object.entries(refuseClaims)) {
    if (!hasClaim(claims, name, value)) continue;
    throw unauthorized(
      `the token's "${name}" claim has a value that refuseClaims in AUTH_ISSUERS lists`,
    );
  }
  // Clerk signs a token for such a session, which its own SDKs treat as signed out.
  if (hasClaim(claims, "sts", "pending")) {
    throw unauthorized(
      `the user has not finished signing in: the token's "sts" claim is "pending"`,
    );
  }
}

function tenantOf(issuer: Issuer, claims: JsonObject, principalId: string): string {
  const { tenant, tenantClaim, tenantFallback } = issuer;
  if (tenant || !tenantClaim) return tenant ?? DEFAULT_TENANT;
  const what = `the token's tenant claim "${tenantClaim}"`;
  const [claimed, ...others] = tenantsIn(claims, tenantClaim);
  if (others.length > 0)
    throw unauthorized(`${what} names several tenants; ask for a token for one`);
  if (claimed !== undefined) return readId(namedTenantSchema, claimed, what);
  if (!tenantFallback)
    throw unauthorized(`the token has no "${tenantClaim}" claim to name its tenant`);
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
  throw unauthorized(`${what} is invalid: ${listProblems(checked.problems)}`);
}

/** Any origin and prefix, since a proxy may stand in front of the gateway. */
const MCP_ENDPOINT = /\/v1\/agents\/([^/]+)\/mcp\/*$/i;

/**
 * An MCP client is an agent, so a token that was issued for its endpoint must not answer approval
 * requests or read transcripts. `mcpAgent` is the agent at whose endpoint the token is shown.
 */
function checkAudience(issuer: Issuer, claims: JsonObject, mcpAgent?: string): void {
  const { audience, audienceClaim } = issuer;
  const named = [requireClaim(claims, audienceClaim)].flat();
  const accepted = audience.filter((it) => named.includes(it));
  if (accepted.length === 0) {
    throw unauthorized(
      `the token's "${audienceClaim}" claim is not the audience set in AUTH_ISSUERS`,
    );
  }
  // Where `audienceClaim` names the client, `aud` still says what the token was issued for.
  for (const audiences of [accepted, [findClaim(claims, "aud") ?? []].flat()]) {
    const agents = audiences.map(mcpAgentOf);
    const isForMcpOnly = agents.length > 0 && !agents.includes(undefined);
    if (isForMcpOnly && !agents.includes(mcpAgent)) {
      throw unauthorized(
        "the token's audience is one agent's MCP endpoint, and it is valid there alone; this needs a token with another audience of AUTH_ISSUERS",
      );
    }
  }
}

function mcpAgentOf(audience: Json): string | undefined {
  if (typeof audience !== "string") return undefined;
  const name = audience.replace(/[?#].*/s, "").match(MCP_ENDPOINT)?.[1];
  try {
    return name && decodeURIComponent(name);
  } catch {
    return name;
  }
}

interface ClaimedRole {
  name: string;
  /** The ids and domains of the organizations that it was granted in, if the claim says. */
  organizations: string[];
}

/** The roles that the issuer's `rolesClaim` gives in this tenant. */
function claimedRolesOf(issuer: Issuer, claims: JsonObject, tenantId: string): string[] {
  const { rolesClaim, rolesSeparator, tenant, tenantClaim } = issuer;
  const claimed = (rolesClaim && findClaim(claims, rolesClaim)) ?? [];
  const items = typeof claimed === "string" ? split(claimed, rolesSeparator) : [claimed].flat();
  const roles = items.flatMap(readRoles);
  // Not skipped: a restriction may depend on a role, so losing one could widen access.
  if (!roles.every((role) => role !== undefined)) {
    throw unauthorized(
      `the token's roles claim "${rolesClaim}" must be a list of strings, a string, an object keyed by role, or a list of objects with a "key" or "value"`,
    );
  }

  // Zitadel lists a user's roles in all organizations. One tenant's admin must not be another's.
  const isGrantedHere = ({ organizations }: ClaimedRole): boolean =>
    organizations.includes(tenantId);
  const tenantIsOrganization =
    (!tenant && tenantClaim?.startsWith("urn:zitadel:")) || roles.some(isGrantedHere);
  const held = roles.filter(
    (role) => !tenantIsOrganization || role.organizations.length === 0 || isGrantedHere(role),
  );
  return [...new Set(held.map(({ name }) => name))].filter((name) => name !== "");
}

/** The roles claim, if it has a space and no `rolesSeparator` says whether that splits it. */
export function ambiguousRolesClaim(issuer: Issuer, claims: JsonObject): string | undefined {
  if (!issuer.rolesClaim || issuer.rolesSeparator !== undefined) return undefined;
  const claimed = findClaim(claims, issuer.rolesClaim);
  return typeof claimed === "string" && claimed.includes(" ") ? claimed : undefined;
}

function split(text: string, separator: string | null = " "): string[] {
  if (separator === null) return [text];
  return text.split(separator).map((name) => name.trim());
}

/** `undefined` marks a value that is not a role in any known shape. */
function readRoles(item: Json): (ClaimedRole | undefined)[] {
  // Kinde's roles have a `key`, and those of RFC 9068 a `value`.
  const name = integerAsText(isJsonObject(item) ? (item.key ?? item.value ?? null) : item);
  if (typeof name === "string") return [{ name, organizations: [] }];
  if (!isJsonObject(item)) return [undefined];
  return Object.entries(item)
    .filter(([, grant]) => grant !== false && grant !== null)
    .map(([name, grant]) => readGrant(name, grant));
}

/** `true`, or Zitadel's `{organization id: domain}`. */
function readGrant(name: string, grant: Json): ClaimedRole | undefined {
  if (grant === true) return { name, organizations: [] };
  if (!isJsonObject(grant)) return undefined;
  const organizations = Object.entries(grant).flat();
  return organizations.every((it) => typeof it === "string") ? { name, organizations } : undefined;
}

export function unauthorized(message: string): CountersignError {
  return new CountersignError("unauthorized", message);
}

function requireClaim(claims: JsonObject, name: string): Json {
  const value = findClaim(claims, name);
  if (value === undefined) throw unauthorized(`the token has no "${name}" claim`);
  return value;
}

/**
 * Tries the whole name, then each dot as a step into an object: a key at any depth may hold dots,
 * as a URL does. A null counts as absent.
 */
function findClaim(claims: JsonObject, name: string): Json | undefined {
  if (Object.hasOwn(claims, name)) return claims[name] ?? undefined;
  for (const { index } of name.matchAll(/\./g)) {
    const key = name.slice(0, index);
    const inner = ownEntry(claims, key);
    const value = isJsonObject(inner) ? findClaim(inner, name.slice(index + 1)) : undefined;
    if (value !== undefined) return value;
  }
  return undefined;
}

/** Whether the claim is the value, or lists it. Some providers send `true` as `"true"`. */
function hasClaim(claims: JsonObject, name: string, value: string | number | boolean): boolean {
  const held = [findClaim(claims, name) ?? []].flat();
  return held.some((item) => typeof item !== "object" && String(item) === String(value));
}

/** A numeric id is read as its digits. Anything else is left as it is. */
function integerAsText(value: Json): Json {
  return Number.isSafeInteger(value) ? String(value) : value;
}
