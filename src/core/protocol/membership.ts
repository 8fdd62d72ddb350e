import { type JsonObject, ownEntry } from "./json.ts";

/** What a tenant keeps about one principal. */
export interface Membership {
  roles: string[];
  attributes?: JsonObject;
  temporaryRoles?: TemporaryRole[];
  /** By channel: the principal's user id there. */
  identities?: Record<string, string>;
}

export interface TemporaryRole {
  role: string;
  /** ISO 8601, in UTC. */
  until: string;
}

export function rolesAt({ roles, temporaryRoles }: Membership, now: number): string[] {
  if (!temporaryRoles) return roles;
  const current = temporaryRoles.filter(({ until }) => now < Date.parse(until));
  return [...roles, ...current.map(({ role }) => role)];
}

export function identityIn(
  { identities }: Pick<Membership, "identities">,
  channel: string,
): string | undefined {
  return ownEntry(identities, channel);
}

/** A channel that serves the caller's tenant, as `GET /v1/me/identities` lists it. */
export interface ChannelLink {
  channel: string;
  type: "slack" | "bot";
  /** Absent until it is linked. */
  user?: string;
}
