/** Audit events as an OTLP `ExportLogsServiceRequest`, in its JSON encoding. */
import type { JsonObject } from "../protocol/json.ts";
import { lineOf } from "./chain.ts";
import type { AuditEvent, AuditKind } from "./event.ts";

const INFO = { severityNumber: 9, severityText: "INFO" };
const WARN = { severityNumber: 13, severityText: "WARN" };
const WARNINGS: readonly AuditKind[] = ["denied", "outcome_unknown", "misconfigured"];

export function toOtlp(events: readonly AuditEvent[]): JsonObject {
  const resource = { attributes: attributesOf({ "service.name": "countersign" }) };
  const scopeLogs = [{ scope: { name: "countersign.audit" }, logRecords: events.map(recordOf) }];
  return { resourceLogs: [{ resource, scopeLogs }] };
}

/** The body is the line that is sealed. The attributes repeat its short fields, for filters. */
function recordOf(event: AuditEvent): JsonObject {
  const { id, at, resource, input: _, reason: __, ...rest } = event;
  const fields = Object.entries({ ...rest, resourceType: resource.type, resourceId: resource.id });
  return {
    timeUnixNano: `${Date.parse(at)}000000`,
    ...(WARNINGS.includes(event.kind) ? WARN : INFO),
    eventName: `countersign.audit.${event.kind}`,
    body: { stringValue: lineOf(event) },
    attributes: attributesOf({
      "log.record.uid": id,
      ...Object.fromEntries(fields.map(([name, value]) => [`countersign.${name}`, value])),
    }),
  };
}

function attributesOf(fields: Record<string, unknown>): JsonObject[] {
  return Object.entries(fields).flatMap(([key, value]): JsonObject[] => {
    if (typeof value === "string") return [{ key, value: { stringValue: value.toWellFormed() } }];
    if (typeof value === "number") return [{ key, value: { intValue: `${Math.round(value)}` } }];
    return typeof value === "boolean" ? [{ key, value: { boolValue: value } }] : [];
  });
}
