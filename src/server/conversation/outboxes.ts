import { deliverNotice } from "../channels/webhook.ts";
import { AuditOutbox } from "../durable/audit-outbox.ts";
import { Outbox } from "../durable/outbox.ts";
import type { Env } from "../settings/settings.ts";
import { tenantOf } from "../tenant/client.ts";
import type { TenantMessage } from "../tenant/tenant.ts";
import { WebhookOutbox } from "./webhook-outbox.ts";

/** What a conversation must send once a transaction is committed. No outbox waits for another. */
export interface Outboxes {
  audit: AuditOutbox;
  tenant: Outbox;
  webhook: WebhookOutbox;
}

export function outboxesOf(
  state: DurableObjectState,
  env: Env,
  onListed: (authorizationIds: string[]) => void,
): Outboxes {
  return {
    audit: new AuditOutbox(state, env),
    tenant: new Outbox(state, {
      table: "to_tenant",
      gatherMs: 0,
      batchSize: 200,
      longestRetryMs: 30_000,
      async deliver(messages): Promise<void> {
        const entries = messages.map(({ json }): TenantMessage => JSON.parse(json));
        const [first] = entries;
        if (!first) return;
        await tenantOf(env, first.tenantId).retrying((tenant) => tenant.file(entries));
        onListed(
          entries.flatMap((entry) => ("authorizationId" in entry ? entry.authorizationId : [])),
        );
      },
    }),
    webhook: new WebhookOutbox(state, (json) => deliverNotice(env, JSON.parse(json))),
  };
}
