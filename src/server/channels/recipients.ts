/** Who is told of an approval request, and where they are sent. */
import type { CompiledBundle } from "../../core/policy/compile.ts";
import type { Awaited } from "../../core/protocol/approvals.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import type { Membership } from "../../core/protocol/membership.ts";
import { findHolders, readMemberships } from "../db/memberships.ts";
import { currentBundle } from "../db/policy-cache.ts";
import type { Env } from "../settings/settings.ts";

export type Recipient = Pick<Membership, "identities"> & { principalId: string };

/**
 * The gateway cannot know of somebody whose role comes from their token alone. With `channel`, holders
 * of a role who are not linked there are left out, so that they do not use up the limit.
 */
export async function findRecipients(
  env: Env,
  tenantId: string,
  { principals, roles, except }: Awaited,
  channel?: string,
): Promise<Recipient[]> {
  const bundle = await currentBundle(env);
  const granting = rolesThatGrant(bundle, roles);
  const isEverybody = bundle.defaultRoles.some((role) => granting.includes(role));
  const [memberships, holders] = await Promise.all([
    readMemberships(env.DB, tenantId, principals, Number.MAX_SAFE_INTEGER),
    roles.length === 0
      ? []
      : findHolders(env.DB, tenantId, isEverybody ? undefined : granting, Date.now(), channel),
  ]);
  const named = principals.map((principalId) => ({
    principalId,
    identities: memberships.get(principalId)?.identities,
  }));
  const skipped = new Set([...principals, ...except]);
  const others = holders.filter(({ principalId }) => !skipped.has(principalId));
  return [...named, ...others].slice(0, LIMITS.recipients);
}

/** These roles, and those that inherit one of them. */
function rolesThatGrant(bundle: CompiledBundle, roles: readonly string[]): string[] {
  const links = [...bundle.roles].flatMap(([heir, parents]) =>
    parents.map((parent) => ({ heir, parent })),
  );
  const heirs = Map.groupBy(links, ({ parent }) => parent);
  const reached = new Set(roles);
  for (const role of reached) for (const { heir } of heirs.get(role) ?? []) reached.add(heir);
  return [...reached];
}

/** `origin` is where the gateway was reached, for a bundle that does not say where its console is. */
export function consoleLink(consoleUrl: string | undefined, origin: string, route: string): string {
  const link = new URL(consoleUrl ?? `${origin}/console/`);
  link.hash = route;
  return link.href;
}
