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

/** The settings that stored data depends on, so that a change to one can be refused. */
export const fixedSettings = sqliteTable("fixed_settings", {
  name: text("name", { enum: ["JURISDICTION"] }).primaryKey(),
  value: text("value").notNull(),
});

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

/** How far each job on the log has got: the `seq` up to which it is done. */
export const auditProgress = sqliteTable("audit_progress", {
  job: text("job", { enum: ["sealed", "archived", "evicted", "posted"] }).primaryKey(),
  seq: integer("seq").notNull(),
  /** The job's own JSON, while it is part of the way to a later `seq`. */
  detail: text("detail"),
});

/** The end of each tenant's hash chain, and what retention has left of its start. */
export const auditChains = sqliteTable("audit_chains", {
  tenantId: text("tenant_id").primaryKey(),
  size: integer("size").notNull(),
  head: text("head").notNull(),
  newest: text("newest").notNull(),
  through: integer("through").notNull(),
  sealedAt: text("sealed_at").notNull(),
  /** No block that ends below this `seq` is left. */
  oldest: integer("oldest").notNull(),
  prunedThrough: integer("pruned_through").notNull(),
  prunedSize: integer("pruned_size").notNull(),
  prunedJws: text("pruned_jws"),
});

/** Each covers one tenant's events above `after` and up to `through`, and leaves D1 with them. */
export const auditCheckpoints = sqliteTable(
  "audit_checkpoints",
  {
    through: integer("through").primaryKey(),
    tenantId: text("tenant_id").notNull(),
    after: integer("after").notNull(),
    bytes: integer("bytes").notNull(),
    /** The last `seq` of the round that sealed it. No block spans the end of a round. */
    roundEnd: integer("round_end").notNull(),
    jws: text("jws").notNull(),
  },
  (table) => [index("checkpoints_by_tenant").on(table.tenantId)],
);

/**
 * No event of this time or later has a lower `seq`. That lets a search by time start in the right
 * place with no index on time, however late some events arrive.
 */
export function lowestSeqAt(timeMs: number): number {
  return timeMs * 1000;
}

/**
 * The first free position in the log for events that happened no later than `timeMs`. It is past all
 * that a job has dealt with, even if those events have been deleted since.
 */
export function nextSeq(timeMs: number): SQL {
  const done = sql`(select max(seq) from ${auditProgress})`;
  return sql`(select max(coalesce(max(${auditEvents.seq}), 0) + 1, ${done} + 1, cast(${lowestSeqAt(timeMs)} as integer)) from ${auditEvents})`;
}
