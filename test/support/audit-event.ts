import type { AuditEvent } from "../../src/core/audit/event.ts";

export function auditEvent(
  tenantId: string,
  id: string,
  fields: Partial<AuditEvent> = {},
): AuditEvent {
  return {
    id,
    at: new Date().toISOString(),
    kind: "denied",
    tenantId,
    principalId: "user-1",
    action: "execute",
    resource: { type: "tool", id: "refund_order" },
    policyVersion: 1,
    ...fields,
  };
}
