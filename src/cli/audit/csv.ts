import { stringify } from "csv-stringify/sync";
import type { AuditEvent } from "../../core/audit/event.ts";
import { harmless } from "../output/text.ts";

type Column = Exclude<keyof AuditEvent, "resource"> | "resourceType" | "resourceId";

/** A record, so that the compiler asks for a column when events gain a field. */
const COLUMNS = Object.keys({
  ...{ id: 0, at: 0, kind: 0, tenantId: 0, principalId: 0, action: 0 },
  ...{ resourceType: 0, resourceId: 0, policyVersion: 0, code: 0, reason: 0, ruleId: 0 },
  ...{ agent: 0, conversationId: 0, runId: 0, toolCallId: 0, authorizationId: 0 },
  ...{ approverId: 0, evaluatorId: 0, inputDigest: 0, replaces: 0, waitedMs: 0 },
  ...{ observed: 0, input: 0, callId: 0, formatVersion: 0, summary: 0, via: 0 },
} satisfies Record<Column, 0>);

/** Where a formula could start. In much of Europe, Excel splits a line at `;` whatever the quotes. */
const FORMULA = /(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g;
/** What a spreadsheet would turn into a number, a date or a truth value: `007`, `1e5`, `3/4`. */
const VALUE = /^(?:(?=\D*\d)[\d\s.,:/%$€£()e+-]+|true|false)$/i;

const OPTIONS = {
  columns: COLUMNS,
  record_delimiter: "windows",
  quoted_string: true,
  cast: {
    string: asText,
    object: (value: object) => asText(JSON.stringify(value)),
    boolean: String,
  },
} as const;

/** Without the byte order mark, Excel reads UTF-8 as a legacy code page. */
export function csvHeader(): string {
  return stringify([], { ...OPTIONS, header: true, bom: true });
}

export function csvRows(events: AuditEvent[]): string {
  const rows = events.map(({ resource, ...rest }) => ({
    ...rest,
    resourceType: resource.type,
    resourceId: resource.id,
  }));
  return stringify(rows, OPTIONS);
}

function asText(text: string): string {
  const cell = harmless(text).replace(FORMULA, "$1'");
  return VALUE.test(cell) ? `'${cell}` : cell;
}
