import type { AuditEvent } from "../../core/audit/event.ts";
import { draftOf } from "../../core/decisions/events.ts";
import { miswiringId } from "../../core/runs/record.ts";
import { logFailure } from "../log.ts";
import type { Env } from "../settings/env.ts";
import { callTenant } from "../tenant/client.ts";
import type { Who } from "./upstream.ts";

export interface Miswiring {
  mistake: "undeclared" | "ambiguous" | "unserved" | "unhonoured" | "unreachable";
  /** The tool's name or, if it is `unreachable`, the server's. */
  id: string;
  reason: string;
}

/** Whose request met the mistake. */
export interface Witness {
  who: Who;
  agent: string;
  policyVersion: number;
}

/** An event's id is its mistake's own, so the log keeps it once. A failure here blocks no call. */
export async function reportMiswirings(
  env: Env,
  witness: Witness,
  miswirings: readonly Miswiring[],
): Promise<void> {
  if (miswirings.length === 0) return;
  const events = miswirings.map(({ mistake, id, reason }): AuditEvent => {
    const resource = { type: mistake === "unreachable" ? "mcp-server" : "tool", id };
    const occasion = { ...witness, action: "execute", resource, now: Date.now() };
    const note = { kind: "misconfigured", code: "capability_unavailable", reason } as const;
    return { ...draftOf(occasion, note), id: miswiringId(mistake, witness.agent, id) };
  });
  await callTenant(env, witness.who.tenantId, (tenant) => tenant.record(...events), {
    retry: true,
  }).catch((error: unknown) => logFailure("miswiring_unreported", error));
}
