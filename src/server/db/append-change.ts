import { and, type SQL, sql } from "drizzle-orm";
import { type AuditEvent, auditEvent } from "../../core/audit/event.ts";
import { toChunks } from "../../core/protocol/text.ts";
import { systemClock } from "../clock.ts";
import { type Form, latestVersion, type Subject, versionOf } from "./documents.ts";
import { PolicyCache } from "./policy-cache.ts";
import { query, TIMEOUT_MS } from "./query.ts";
import { auditEvents, changes, chunks, nextSeq } from "./schema.ts";

/** Stands as `principalId` in the audit event of a change that was made with that token. */
export const ADMINISTRATOR = "ADMIN_TOKEN";

export type Precondition =
  { kind: "unchanged"; subject: Subject; since: number } | { kind: "exists"; subject: Subject };

export interface PolicyChange {
  subject: Subject;
  /** Null removes the document. */
  content: { json: string; text?: string } | null;
  /** Null for ADMIN_TOKEN. */
  authorId: string | null;
  /** What happened, in a few words, for the audit log. */
  summary: string;
  preconditions: readonly Precondition[];
  /** Small documents that index this one. They are written with it, and have no event of their own. */
  index?: { subject: Subject; json: string }[];
  /** What the audit event is about, and in whose log it goes. Default: the subject. */
  audited?: { type: string; tenantId: string; id: string };
}

export type Appended = { ok: true; version: number } | { ok: false; unmet: Precondition[] };

/** Stores a change and its audit event together, or nothing if a precondition does not hold. */
export async function appendChange(db: D1Database, change: PolicyChange): Promise<Appended> {
  const { subject, content, authorId, preconditions, index = [] } = change;
  const now = Date.now();
  const event = eventOf(change, now);
  const tests = preconditions.map(holds);
  // A batch cannot branch, so each later statement selects from the row that the first one added.
  const idOf = (row: number): string => (row === 0 ? event.id : `${event.id}:${row}`);
  const last = (row: number): SQL =>
    sql`${changes} where ${changes.version} = ${latestVersion} and ${changes.id} = ${idOf(row)}`;
  const added = last(0);
  const forms: Form[] = ["json", "text"];

  // The cache is told of a failure too, since a write whose answer was lost may have landed.
  const [[checked], [row]] = await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.batch([
      orm
        .select({ held: sql<string>`held` })
        .from(sql`(select json_array(${sql.join(tests, sql`, `)}) as held)`),
      orm
        .insert(changes)
        .select(
          sql`select ${latestVersion} + 1, ${event.id}, ${subject.type}, ${subject.tenantId}, ${subject.id},
            ${authorId}, ${event.at}, ${Number(content === null)} where ${and(sql`true`, ...tests)}`,
        )
        .returning({ version: changes.version }),
      ...forms.flatMap((form) =>
        (content?.[form] === undefined ? [] : toChunks(content[form])).map((chunk, position) =>
          orm
            .insert(chunks)
            .select(sql`select version, ${form}, ${position}, ${chunk} from ${added}`),
        ),
      ),
      orm
        .insert(auditEvents)
        .select(
          sql`select ${nextSeq(now)}, json_set(${JSON.stringify(event)}, '$.policyVersion', version) from ${added}`,
        ),
      ...index.flatMap(({ subject: { type, tenantId, id }, json }, row) => [
        orm
          .insert(changes)
          .select(
            sql`select version + 1, ${idOf(row + 1)}, ${type}, ${tenantId}, ${id}, author_id, at, 0 from ${last(row)}`,
          ),
        orm.insert(chunks).select(sql`select version, 'json', 0, ${json} from ${last(row + 1)}`),
      ]),
    ]),
  ).finally(() => PolicyCache.of(db).forgetHead());
  if (row) return { ok: true, version: row.version };
  const held: number[] = JSON.parse(checked?.held ?? "[]");
  return { ok: false, unmet: preconditions.filter((_, at) => !held[at]) };
}

function holds(precondition: Precondition): SQL {
  const current = versionOf(precondition.subject);
  switch (precondition.kind) {
    case "unchanged":
      // Nobody can have read a version that does not exist yet.
      return sql`${precondition.since} between ${current} and ${latestVersion}`;
    case "exists":
      return sql`exists (select 1 from ${changes} where ${changes.version} = ${current} and not ${changes.removed})`;
  }
}

/** The statement that stores it fills in its `policyVersion`. */
function eventOf({ subject, audited, authorId, summary }: PolicyChange, now: number): AuditEvent {
  const { type, tenantId, id } = audited ?? subject;
  const who = { tenantId, principalId: authorId ?? ADMINISTRATOR };
  const changed = {
    who,
    action: "write",
    resource: { type, id: id || undefined },
    policyVersion: 0,
  };
  return auditEvent({ ...systemClock(), now }, changed, {
    kind: "policy_changed",
    reason: summary,
  });
}
