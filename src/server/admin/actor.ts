import type { ResourceRef } from "../../core/policy/port.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { loadPolicyContext } from "../auth/policy-context.ts";
import type { Subject } from "../db/documents.ts";
import type { Env } from "../settings/env.ts";
import { authorize } from "../tenant/authorize.ts";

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
