import { isJsonObject, type Json, type JsonObject } from "../../core/protocol/json.ts";
import type { Issuer } from "../settings/issuers.ts";
import { findClaim, integerAsText, refusal } from "./read-claim.ts";

interface ClaimedRole {
  name: string;
  /** The ids and domains of the organizations that it was granted in, if the claim says. */
  organizations: string[];
}

/** The roles that the issuer's `rolesClaim` gives in this tenant. */
export function claimedRolesOf(issuer: Issuer, claims: JsonObject, tenantId: string): string[] {
  const { rolesClaim, rolesSeparator, tenant, tenantClaim } = issuer;
  const claimed = (rolesClaim && findClaim(claims, rolesClaim)) ?? [];
  const items = typeof claimed === "string" ? split(claimed, rolesSeparator) : [claimed].flat();
  const roles = items.flatMap(readRoles);
  // Not skipped: a restriction may hang on a role, so losing one could widen access.
  if (!roles.every((role) => role !== undefined)) {
    throw refusal(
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

/** `undefined` stands for what is no role in any known shape. */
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
