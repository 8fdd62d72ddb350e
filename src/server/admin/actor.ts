import { type PolicyContext, principalOf } from "../../core/policy/compile.ts";
import { decide } from "../../core/policy/decide.ts";
import type { ResourceRef } from "../../core/policy/port.ts";
import type { Abilities, Identity, Me } from "../../core/protocol/identity.ts";
import type { Subject } from "../db/documents.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import { DEFAULT_TENANT } from "../settings/issuers.ts";
import { type Env, settingsOf } from "../settings/settings.ts";
import { authorize } from "../tenant/client.ts";

/** Who is calling an administration route. */
export type Actor = { kind: "administrator" } | { kind: "user"; identity: Identity };

/** The administrator may read anything. A user may read what the policy allows. */
export async function authorizeRead(env: Env, actor: Actor, resource: ResourceRef): Promise<void> {
  if (actor.kind === "administrator") return;
  await authorize(env, await loadPolicyContext(env, actor.identity), "read", resource);
}

export function resourceOf({ type, tenantId, id }: Subject): ResourceRef {
  return id ? { type, tenantId, id } : { type, tenantId };
}

/** Nothing is attempted here, so nothing is audited as a denial. */
export async function describeActor(env: Env, actor: Actor): Promise<Me> {
  if (actor.kind === "administrator") {
    const firstTenant =
      settingsOf(env).issuers.find(({ tenant }) => tenant)?.tenant ?? DEFAULT_TENANT;
    return { kind: actor.kind, firstTenant, may: abilitiesBy(() => true) };
  }

  const caller = await loadPolicyContext(env, actor.identity);
  const { policy, context } = caller;
  const { principalId, tenantId } = context;
  const may = abilitiesBy((action, type) => allowsOutright(caller, action, { type, tenantId }));
  const roles = [...principalOf(policy, context).roles];
  return { kind: actor.kind, principalId, tenantId, roles, may };
}

export function allowsOutright(
  caller: PolicyContext,
  action: string,
  resource: ResourceRef,
): boolean {
  const decision = decide(caller.policy, caller.context, { action, resource, now: Date.now() });
  return decision.allow && decision.obligations.length === 0;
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
