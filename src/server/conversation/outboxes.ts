import { Outbox } from "../audit/outbox.ts";
import { Courier } from "../durable/outbox.ts";
import type { Env } from "../settings/env.ts";
import { callTenant } from "../tenant/client.ts";
import type { Filing } from "../tenant/tenant.ts";
import { deliverNotice } from "./webhook.ts";

/** What a conversation owes to others once a step is committed. None waits for another. */
export interface Couriers {
  audit: Outbox;
  tenant: Courier;
  webhook: Courier;
}

export function couriersOf(
  state: DurableObjectState,
  env: Env,
  onListed: (authorizationIds: string[]) => void,
): Couriers {
  return {
    audit: new Outbox(state, env.DB),
    tenant: new Courier(state, {
      table: "to_tenant",
      gatherMs: 0,
      batchSize: 200,
      longestRetryMs: 30_000,
      async deliver(parcels): Promise<void> {
        const entries = parcels.map(({ json }): Filing => JSON.parse(json));
        const [first] = entries;
        if (!first) return;
        await callTenant(env, first.tenantId, (tenant) => tenant.file(entries), { retry: true });
        onListed(entries.flatMap((entry) => ("exists" in entry ? [] : entry.authorizationId)));
      },
    }),
    webhook: new Courier(state, {
      table: "to_webhook",
      gatherMs: 0,
      batchSize: 1,
      longestRetryMs: 600_000,
      async deliver(parcels): Promise<void> {
        for (const { json } of parcels) await deliverNotice(env, JSON.parse(json));
      },
    }),
  };
}
