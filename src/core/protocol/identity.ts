import type { JsonObject } from "./json.ts";

/** What a verified user's token says. Plain data: a run keeps the one that it was opened with. */
export interface Identity {
  principalId: string;
  tenantId: string;
  /** From the issuer's `rolesClaim`, before default and membership roles are added. */
  claimedRoles: string[];
  claims: JsonObject;
  /** The token's `exp`, in milliseconds. */
  expiresAt: number;
  /** Set if it came from a key for programs, and not from a token. */
  keyId?: string;
}

/** What a principal may do in their own tenant, so a page knows what to show. Routes still check. */
export interface Abilities {
  readAudit: boolean;
  readPolicy: boolean;
  writePolicy: boolean;
  evaluatePolicy: boolean;
  readMembers: boolean;
  writeMembers: boolean;
}

/** The reply of `GET /v1/me`. */
export type Me =
  // `firstTenant` is one to open with: the first that AUTH_ISSUERS fixes, or else the default.
  | { kind: "administrator"; firstTenant: string; may: Abilities }
  | { kind: "user"; principalId: string; tenantId: string; roles: string[]; may: Abilities };

/** An issuer through which people can sign in to the console. Nothing in it is a secret. */
export interface SignInOption {
  issuer: string;
  label: string;
  clientId: string;
  scope: string;
  /** Added to the authorization request, such as `audience` or `resource`. */
  parameters: Record<string, string>;
  /** Which of the issuer's tokens the gateway takes. */
  token: "access" | "id";
}

/** The reply of `GET /v1/sign-in`. */
export interface SignInOptions {
  issuers: SignInOption[];
}

/** Somebody who shows no token now. They have no claims, and the roles of their membership. */
export function identityWithoutToken(
  tenantId: string,
  principalId: string,
  claimedRoles: string[] = [],
): Identity {
  return { tenantId, principalId, claimedRoles, claims: {}, expiresAt: 0 };
}
