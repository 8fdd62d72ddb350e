import { decide } from "../../core/policy/decide.ts";
import { principalOf } from "../../core/policy/principal.ts";
import type { Abilities, Me } from "../../core/protocol/identity.ts";
import { loadPolicyContext } from "../auth/policy-context.ts";
import type { Env } from "../settings/env.ts";
import { DEFAULT_TENANT } from "../settings/issuers.ts";
import { settingsOf } from "../settings/settings.ts";
import type { Actor } from "./actor.ts";

/** Nothing is attempted here, so a no is not audited as a denial. */
export async function describeActor(env: Env, actor: Actor): Promise<Me> {
  if (actor.kind === "administrator") {
    const firstTenant =
      settingsOf(env).issuers.find(({ tenant }) => tenant)?.tenant ?? DEFAULT_TENANT;
    return { kind: actor.kind, firstTenant, may: abilitiesBy(() => true) };
  }

  const { policy, context } = await loadPolicyContext(env, actor.identity);
  const { principalId, tenantId } = context;
  const now = Date.now();
  const may = abilitiesBy((action, type) => {
    const decision = decide(policy, context, { action, resource: { type, tenantId }, now });
    return decision.allow && decision.obligations.length === 0;
  });
  const roles = [...principalOf(policy, context).roles];
  return { kind: actor.kind, principalId, tenantId, roles, may };
}

function abilitiesBy(allows: (action: string, resourceType: string) => boolean): Abilities {
  return {
    readAudit: allows("read", "audit"),
    readPolicy: allows("read", "policy"),
    writePolicy: allows("write", "policy"),
    evaluatePolicy: allows("evaluate", "policy"),
    readMembers: allows("read", "member"),
    writeMembers: allows("write", "member"),
  };
}
