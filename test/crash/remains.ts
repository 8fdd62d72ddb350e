import type { AuditEvent } from "../../src/core/audit/event.ts";
import { colleague } from "../support/approvals.ts";
import type { Gateway } from "../support/gateway.ts";
import type { Remains } from "./history.ts";

/** Reads D1 itself, so that no route can hide a row. It wakes no conversation. */
export async function remainsOf(gateway: Gateway, tenants: string[]): Promise<Remains> {
  const rows = await gateway.db.prepare("select event from audit_events order by seq").raw();
  const events: AuditEvent[] = rows.map(([event]) => JSON.parse(event));
  const inbox: string[] = [];
  for (const tenant of tenants) {
    const manager = await colleague(gateway, tenant, "manager-1", ["manager"]);
    inbox.push(...(await manager.inbox()).approvals.map((it) => it.authorizationId));
  }
  return { events, inbox };
}
