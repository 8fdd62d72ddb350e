import type { JsonObject } from "./json.ts";

/** What a verified user's token says. Plain data: a run keeps the one that it was opened with. */
export interface Identity {
  principalId: string;
  tenantId: string;
  /** From the issuer's `rolesClaim`, before the bundle and the membership have their say. */
  claimedRoles: string[];
  claims: JsonObject;
  /** The token's `exp`, in milliseconds. */
  expiresAt: number;
}
