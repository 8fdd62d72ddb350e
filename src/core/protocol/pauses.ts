/** Stops every call that matches all that it names. */
export interface Pause {
  /** Shown to the model, to users and in the audit log. */
  reason: string;
  agent?: string;
  tool?: string;
  tenantId?: string;
  principalId?: string;
}

export interface ActivePause extends Pause {
  name: string;
  /** A tenant's pauses have names of their own, and cover that tenant alone. */
  owner: "administrator" | "tenant";
  /** The principal who set it, or `ADMIN_TOKEN`. */
  by: string;
  /** ISO 8601. */
  since: string;
}

export interface PauseTarget {
  tenantId: string;
  principalId: string;
  agent: string;
  /** Without it, only a pause that names no tool covers the target. */
  tool?: string;
}

const SCOPE = ["tenantId", "principalId", "agent", "tool"] as const;

/** Another pause is covered if this one stops all that it stops. */
export function covers(pause: Pause, target: PauseTarget | Pause): boolean {
  return SCOPE.every((key) => pause[key] === undefined || pause[key] === target[key]);
}

/** Such as `tool refund_order, tenant acme`. */
export function describeScope({ agent, tool, tenantId, principalId }: Pause): string {
  const named = Object.entries({ agent, tool, tenant: tenantId, principal: principalId });
  const parts = named.flatMap(([what, name]) => (name === undefined ? [] : `${what} ${name}`));
  return parts.join(", ") || "everything";
}
