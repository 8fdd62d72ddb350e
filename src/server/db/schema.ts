import { type SQL, sql } from "drizzle-orm";
import {
  index,
  integer,
  primaryKey,
  type SQLiteColumnBuilderBase,
  sqliteTable,
  text,
  uniqueIndex,
} from "drizzle-orm/sqlite-core";

/** Every version of every document. Rows are only ever added, so any old version can be read. */
export const changes = sqliteTable(
  "changes",
  {
    version: integer("version").primaryKey(),
    /** Random, and shared with its audit event. A restored database reuses versions, never ids. */
    id: text("id").notNull(),
    subjectType: text("subject_type", {
      enum: ["bundle", "policy", "member", "identity", "pauses", "key"],
    }).notNull(),
    tenantId: text("tenant_id").notNull(),
    /** Empty for a document of which there is only one. */
    subjectId: text("subject_id").notNull(),
    /** The principal who made the change. Null for ADMIN_TOKEN, which no principal can pose as. */
    authorId: text("author_id"),
    at: text("at").notNull(),
    removed: integer("removed", { mode: "boolean" }).notNull(),
  },
  (table) => [index("changes_by_subject").on(table.tenantId, table.subjectType, table.subjectId)],
);

/** What a change wrote, cut to fit D1's rows: the `text` as published, and its parsed `json`. */
export const chunks = sqliteTable(
  "pieces",
  {
    version: integer("version")
      .notNull()
      .references(() => changes.version),
    form: text("form", { enum: ["text", "json"] }).notNull(),
    position: integer("position").notNull(),
    content: text("content").notNull(),
  },
  (table) => [primaryKey({ columns: [table.version, table.form, table.position] })],
);

/** Leaves out the two kinds that every free write has. A query must repeat it to use the index. */
export const isNotable = sql`kind not in ('allowed_write', 'executed')`;

/** A column that is read out of the event's JSON, and so takes no space. */
function eventField(name: string, path: string): SQLiteColumnBuilderBase {
  return text(name).generatedAlwaysAs(sql.raw(`event ->> '$.${path}'`), { mode: "virtual" });
}

/**
 * Each index costs a row write for every event in it, so a free call's events are in four and the
 * other three are partial. SQLite ends every index with `seq`, which keeps its entries in log order.
 */
export const auditEvents = sqliteTable(
  "audit_events",
  {
    /** Rises in the order of insertion, and is never below the event's time in microseconds. */
    seq: integer("seq").primaryKey(),
    event: text("event").notNull(),
    tenantId: eventField("tenant_id", "tenantId"),
    id: eventField("id", "id"),
    at: eventField("at", "at"),
    kind: eventField("kind", "kind"),
    principalId: eventField("principal_id", "principalId"),
    conversationId: eventField("conversation_id", "conversationId"),
    runId: eventField("run_id", "runId"),
    toolCallId: eventField("tool_call_id", "toolCallId"),
    authorizationId: eventField("authorization_id", "authorizationId"),
    approverId: eventField("approver_id", "approverId"),
    resourceId: eventField("resource_id", "resource.id"),
  },
  (table) => [
    uniqueIndex("audit_once").on(table.tenantId, table.id),
    index("audit_by_tenant").on(table.tenantId),
    index("audit_by_principal").on(table.tenantId, table.principalId),
    index("audit_by_conversation")
      .on(table.tenantId, table.conversationId)
      .where(sql`conversation_id is not null`),
    index("audit_by_authorization")
      .on(table.tenantId, table.authorizationId)
      .where(sql`authorization_id is not null`),
    index("audit_by_approver")
      .on(table.tenantId, table.approverId)
      .where(sql`approver_id is not null`),
    index("audit_by_kind").on(table.tenantId, table.kind).where(isNotable),
  ],
);

/**
 * No event of this time or later has a lower `seq`. That lets a search by time start in the right
 * place with no index on time, however late some events arrive.
 */
export function lowestSeqAt(timeMs: number): number {
  return timeMs * 1000;
}

/** The first free position in the log for events that happened no later than `timeMs`. */
export function nextSeq(timeMs: number): SQL {
  return sql`(select max(coalesce(max(${auditEvents.seq}), 0) + 1, cast(${lowestSeqAt(timeMs)} as integer)) from ${auditEvents})`;
}
