import { auditEvent } from "../../core/audit/event.ts";
import { loadPolicyContext } from "../auth/policy-context.ts";
import { systemClock } from "../clock.ts";
import { callConversation } from "../conversation/client.ts";
import type { Subject } from "../db/documents.ts";
import { PolicyCache } from "../db/policy-cache.ts";
import type { Env } from "../settings/env.ts";
import { authorize } from "../tenant/authorize.ts";
import { callTenant, recordEvents } from "../tenant/client.ts";
import { type Actor, resourceOf } from "./actor.ts";

const BATCH = 100;

/** Deletes a principal's conversations, a batch at a time. Their audit events stay. */
export async function eraseConversations(
  env: Env,
  actor: Actor,
  member: Subject,
): Promise<{ erased: number; more: boolean }> {
  const { tenantId, id: principalId } = member;
  if (actor.kind === "user") {
    const policyContext = await loadPolicyContext(env, actor.identity, { fresh: true });
    await authorize(env, policyContext, "write", resourceOf(member));
  }
  const found = await callTenant(env, tenantId, (it) => it.conversationsOf(principalId, BATCH + 1));
  const batch = found.slice(0, BATCH);

  const { latest } = await PolicyCache.of(env.DB).head();
  const subject = {
    who: {
      tenantId,
      principalId: actor.kind === "user" ? actor.identity.principalId : "ADMIN_TOKEN",
    },
    action: "erase",
    resource: { type: "member", id: principalId },
    policyVersion: latest.version,
  };
  const note = { kind: "allowed_write", code: "destructive" } as const;
  await recordEvents(env, [auditEvent(systemClock(), subject, note)]);
  await Promise.all(
    batch.map((id) => callConversation(env, id, (it) => it.erase(), { retry: true })),
  );
  return { erased: batch.length, more: found.length > BATCH };
}
