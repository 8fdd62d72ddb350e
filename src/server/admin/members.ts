import { auditEvent } from "../../core/audit/event.ts";
import { systemClock } from "../clock.ts";
import { conversationOf } from "../conversation/client.ts";
import type { Subject } from "../db/documents.ts";
import { listMembers, type Member, memberSubject } from "../db/memberships.ts";
import { loadPolicyContext, PolicyCache } from "../db/policy-cache.ts";
import type { Page, PageRequest } from "../db/query.ts";
import type { Env } from "../settings/settings.ts";
import { authorize, recordEvents, tenantOf } from "../tenant/client.ts";
import { type Actor, allowsOutright } from "./actor.ts";
import { authorizeWrite } from "./change.ts";

export async function readMembers(
  env: Env,
  actor: Actor,
  tenantId: string,
  request: PageRequest,
): Promise<Page<Member>> {
  if (actor.kind === "administrator") return listMembers(env.DB, tenantId, request);
  const policyContext = await loadPolicyContext(env, actor.identity);
  await authorize(env, policyContext, "read", { type: "member", tenantId });

  // A condition can allow the list and still keep one member from this reader.
  const { items, next } = await listMembers(env.DB, tenantId, request);
  const readable = items.filter(({ principalId }) =>
    allowsOutright(policyContext, "read", memberSubject(tenantId, principalId)),
  );
  return { items: readable, next };
}

const BATCH = 100;

/** Deletes a principal's conversations, a batch at a time. Their audit events stay. */
export async function eraseConversations(
  env: Env,
  actor: Actor,
  member: Subject,
): Promise<{ erased: number; more: boolean }> {
  const { tenantId, id: principalId } = member;
  if (actor.kind === "user") await authorizeWrite(env, actor.identity, member);
  const found = await tenantOf(env, tenantId).once((it) =>
    it.conversationsOf(principalId, BATCH + 1),
  );
  const batch = found.slice(0, BATCH);

  const { latest } = await PolicyCache.of(env.DB).head();
  const by = actor.kind === "user" ? actor.identity.principalId : "ADMIN_TOKEN";
  const subject = {
    who: { tenantId, principalId: by },
    action: "erase",
    resource: { type: "member", id: principalId },
    policyVersion: latest.version,
  };
  const note = { kind: "allowed_write", code: "destructive" } as const;
  await recordEvents(env, [auditEvent(systemClock(), subject, note)]);
  await Promise.all(
    batch.map((conversationId) =>
      conversationOf(env, { conversationId }).retrying((it) => it.erase()),
    ),
  );
  return { erased: batch.length, more: found.length > BATCH };
}
