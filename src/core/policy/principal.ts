import type { JsonObject } from "../protocol/json.ts";
import type { Policy } from "./compile.ts";
import type { ExecutionContext } from "./port.ts";

/** What conditions see as `principal`. */
export type Principal = {
  id: string;
  tenantId: string;
  /** Sorted, with inherited roles. */
  roles: string[];
  attributes: JsonObject;
  claims: JsonObject;
};

export function principalOf(policy: Policy, context: ExecutionContext): Principal {
  const roles: string[] = [];
  const reached = new Set(context.roleIds);
  for (const role of reached) {
    const inherited = policy.bundle.roles.get(role);
    if (!inherited) continue;
    roles.push(role);
    for (const parent of inherited) reached.add(parent);
  }
  return {
    id: context.principalId,
    tenantId: context.tenantId,
    roles: roles.sort(),
    attributes: context.attributes ?? {},
    claims: context.claims ?? {},
  };
}
