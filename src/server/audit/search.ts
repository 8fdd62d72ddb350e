import { and, eq, gte, lt, type SQL, sql } from "drizzle-orm";
import type { AuditEvent, AuditKind } from "../../core/audit/event.ts";
import { query, TIMEOUT_MS } from "../db/query.ts";
import { auditEvents, isNotable, lowestSeqAt } from "../db/schema.ts";

/** D1 runs one query at a time, so a long search goes in steps, and decisions get in between. */
const SCAN = { rowsPerStep: 50_000, steps: 20 };

/** A thousand events with large audited fields would not fit in a Worker's memory. */
export const PAGE_BYTES = 8 * 1024 * 1024;

/** The most selective first. Named in each query, since SQLite's own choice is often the widest. */
const INDEXES = [
  { field: "authorizationId", name: "audit_by_authorization" },
  { field: "conversationId", name: "audit_by_conversation" },
  { field: "approverId", name: "audit_by_approver" },
  { field: "principalId", name: "audit_by_principal" },
  { field: "kind", name: "audit_by_kind" },
] as const;
export const FIELDS = [
  ...INDEXES.map(({ field }) => field),
  "runId",
  "callId",
  "toolCallId",
  "resourceId",
] as const;
/** A filter that has no index needs no column either. */
const COLUMNS = { ...auditEvents, callId: sql`event ->> '$.callId'` };

export interface AuditSearch extends Partial<Record<(typeof FIELDS)[number], string>> {
  tenantId: string;
  kind?: AuditKind;
  /** Text in the summary, or in the JSON of the audited fields. ASCII letters match in either case. */
  q?: string;
  /** Inclusive, in milliseconds. */
  since?: number;
  /** Exclusive, in milliseconds. */
  until?: number;
  /** The default is `oldest`. */
  order?: Order;
  /** The `next` of a page in the same order. */
  after?: number;
  /** No event after this position. */
  through?: number;
  /** No event at or before this position. */
  floor?: number;
  limit: number;
}

export interface AuditPage {
  events: AuditEvent[];
  /** The position of each. */
  seqs: number[];
  /** Everything up to here has been looked at. Oldest first, whatever is added later comes after it. */
  next: number;
  /** False when the search reached the end of the log. */
  more: boolean;
}

export async function searchAudit(
  db: D1Database,
  search: AuditSearch,
  scan = SCAN,
): Promise<AuditPage> {
  const { indexed, rest } = plan(search);
  const events: AuditEvent[] = [];
  const seqs: number[] = [];
  const { order = "oldest" } = search;
  let next = boundsOf(search).start;

  for (let step = 0; step < scan.steps; step++) {
    // Steps start small and grow, so a filter that most events pass costs little more than its page.
    const rows = rest
      ? Math.min(scan.rowsPerStep, search.limit * 8 ** (step + 1))
      : search.limit + 1;
    const { above, below } = boundsOf({ ...search, after: next });
    const range = await measureRange(db, indexed, { above, below, order, rows });
    if (!range) return { events, seqs, next, more: false };

    const matches = sql`${range.entries} and ${rest ?? sql`true`}`;
    const wanted = search.limit - events.length;
    for (const row of await readEvents(db, matches, order, wanted + 1)) {
      if (events.length === search.limit || row.event === null)
        return { events, seqs, next, more: true };
      events.push(JSON.parse(row.event));
      seqs.push(row.seq);
      next = row.seq;
    }
    next = range.end;
    if (range.rows < rows) return { events, seqs, next, more: false };
    if (events.length > 0 && rows >= scan.rowsPerStep) break;
  }
  return { events, seqs, next, more: true };
}

/** The positions that a search has yet to look between, and the cursor that it starts from. */
export function boundsOf(search: AuditSearch): { above: number; below: number; start: number } {
  const { order, after, since = 0, floor = 0, through = LOG_END - 1 } = search;
  const [above, below] = [Math.max(lowestSeqAt(since) - 1, floor), through + 1];
  const start = after ?? (order === "newest" ? LOG_END : 0);
  return order === "newest"
    ? { above, below: Math.min(below, start), start }
    : { above: Math.max(above, start), below, start };
}

/** Splits a search into the rows that one index gives, and what must be tested on each of them. */
function plan(search: AuditSearch): { indexed: SQL; rest: SQL | undefined } {
  const { tenantId, kind, q, since, until } = search;
  const isRoutine = kind === "allowed_write" || kind === "executed";
  const index = INDEXES.find(
    ({ field }) => search[field] !== undefined && !(field === "kind" && isRoutine),
  );
  const matches = (field: (typeof FIELDS)[number]): SQL | undefined =>
    search[field] === undefined ? undefined : sql`${COLUMNS[field]} = ${search[field]}`;
  const key = and(
    eq(auditEvents.tenantId, tenantId),
    index && matches(index.field),
    index?.field === "kind" ? isNotable : undefined,
  );
  return {
    indexed: sql`${auditEvents} indexed by ${sql.identifier(index?.name ?? "audit_by_tenant")} where ${key}`,
    rest: and(
      ...FIELDS.filter((field) => field !== index?.field).map(matches),
      q === undefined
        ? undefined
        : sql`(instr(lower(event ->> '$.summary'), lower(${q})) or instr(lower(event -> '$.input'), lower(${q})))`,
      since === undefined ? undefined : gte(auditEvents.at, new Date(since).toISOString()),
      until === undefined ? undefined : lt(auditEvents.at, new Date(until).toISOString()),
    ),
  };
}

type Found = { seq: number; event: string | null };

/** The first `limit` matches. Those past a page's size in bytes come without their `event`. */
export function readEvents(
  db: D1Database,
  matches: SQL,
  order: Order,
  limit: number,
): Promise<Found[]> {
  const inOrder = sql`order by seq ${directionOf(order)}`;
  return query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.all<Found>(sql`
      select seq, case when sum(bytes) over (${inOrder}) <= ${PAGE_BYTES}
        then (select event from ${auditEvents} where seq = found.seq) end as event
      from (select seq, octet_length(event) as bytes from ${matches} ${inOrder} limit ${limit}) as found
      ${inOrder}`),
  );
}

/** Above every `seq`. */
const LOG_END = Number.MAX_SAFE_INTEGER;

export type Order = "oldest" | "newest";

export interface RangeRequest {
  /** Both bounds are on `seq`, and exclusive. */
  above: number;
  below: number;
  order: Order;
  rows: number;
}

export interface SeqRange {
  /** What follows `from` in a query that reads just these entries. */
  entries: SQL;
  /** The `seq` of the first and of the last, in the order asked for. */
  start: number;
  end: number;
  rows: number;
}

export function directionOf(order: Order): SQL {
  return order === "oldest" ? sql`asc` : sql`desc`;
}

/**
 * Finds the next `rows` entries of an index, or as many as there are, without reading an event.
 * It is how a query over the log is given a known cost before it runs.
 */
export async function measureRange(
  db: D1Database,
  indexed: SQL,
  { above, below, order, rows }: RangeRequest,
): Promise<SeqRange | undefined> {
  const found = await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.get<{ low: number; high: number; rows: number }>(sql`
      select min(seq) as low, max(seq) as high, count(*) as "rows" from (
        select seq from ${indexed} and seq > ${above} and seq < ${below}
        order by seq ${directionOf(order)} limit ${rows})`),
  );
  if (found.rows === 0) return undefined;
  const { low, high } = found;
  const [start, end] = order === "oldest" ? [low, high] : [high, low];
  return {
    entries: sql`${indexed} and seq between ${low} and ${high}`,
    start,
    end,
    rows: found.rows,
  };
}
