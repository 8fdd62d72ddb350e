/** The calls whose outcome is unknown. */
import type { OutcomeSettlement, UnknownCall } from "../../core/protocol/outcomes.ts";
import { conversationOf } from "../conversation/client.ts";
import { ADMINISTRATOR } from "../db/append-change.ts";
import { policySubject } from "../db/documents.ts";
import type { Page, PageRequest } from "../db/query.ts";
import type { Env } from "../settings/settings.ts";
import { tenantOf } from "../tenant/client.ts";
import { type Actor, authorizeRead } from "./actor.ts";
import { authorizeWrite } from "./change.ts";

export async function listUnknownCalls(
  env: Env,
  actor: Actor,
  tenantId: string,
  request: PageRequest,
): Promise<Page<UnknownCall>> {
  await authorizeRead(env, actor, { type: "audit", tenantId });
  return tenantOf(env, tenantId).retrying((it) => it.unknownCalls(request));
}

export async function settleOutcome(
  env: Env,
  actor: Actor,
  { tenantId, callId }: { tenantId: string; callId: string },
  given: OutcomeSettlement,
): Promise<void> {
  if (actor.kind === "user") {
    await authorizeWrite(env, actor.identity, policySubject(tenantId));
  }
  const by = actor.kind === "user" ? actor.identity.principalId : ADMINISTRATOR;
  const tenant = tenantOf(env, tenantId);
  const { conversationId } = await tenant.retrying((it) => it.findUnknownCall(callId));
  // Its conversation comes first, since a late result may be settling it there at this moment.
  const conversation = conversationId && conversationOf(env, { conversationId });
  if (conversation && (await conversation.once((it) => it.settleOutcome(callId, given, by))))
    return;
  await tenant.once((it) => it.settleOutcome(callId, given, by));
}
