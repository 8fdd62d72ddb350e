import { type SQL, sql } from "drizzle-orm";
import {
  type AuditStats,
  callsOf,
  type OutcomeCounts,
  type ToolStats,
} from "../../core/audit/stats.ts";
import { DAY_MS } from "../../core/protocol/time.ts";
import { query, TIMEOUT_MS } from "../db/query.ts";
import { auditEvents, lowestSeqAt } from "../db/schema.ts";
import { measureRange } from "./search.ts";

/** D1 runs one query at a time, so the sum is made in steps, and decisions get in between. */
const STATS_SCAN = { events: 100_000, rowsPerStep: 10_000 };

/** An event is stored a little after it happens, so the last ones of a range lie beyond its end. */
const LATE_MS = 60_000;

const MOST_TOOLS = 200;
const MOST_BUCKETS = 48;
const BUCKET_SIZES_MS = [1, 5, 15, 60, 360].map((minutes) => minutes * 60_000);

const NO_OUTCOMES: OutcomeCounts = { unasked: 0, approved: 0, rejected: 0, lapsed: 0, refused: 0 };
const NO_CALLS = {
  ...NO_OUTCOMES,
  asked: 0,
  edited: 0,
  refusedAfterApproval: 0,
  remembered: 0,
  wouldAsk: 0,
  wouldRefuse: 0,
};

export interface StatsRequest {
  tenantId: string;
  /** Inclusive, in milliseconds. */
  since: number;
  /** Exclusive, in milliseconds. */
  until: number;
  /** The tenant's events up to this position are only in the archive, and are not counted. */
  floor?: number;
}

/** Sums a range, or as much of its end as D1 has and `scan.events` allows. */
export async function summarizeAudit(
  db: D1Database,
  { tenantId, since: asked, until, floor = 0 }: StatsRequest,
  scan = STATS_SCAN,
): Promise<AuditStats> {
  const indexed = sql`${auditEvents} indexed by audit_by_tenant where tenant_id = ${tenantId}`;
  const latest = await measureRange(db, indexed, {
    above: lowestSeqAt(asked) - 1,
    below: lowestSeqAt(until + LATE_MS),
    order: "newest",
    rows: scan.events + 1,
  });
  const leftOut = Math.max(floor, latest && latest.rows > scan.events ? latest.end : 0);
  const complete = leftOut === 0 || leftOut < lowestSeqAt(asked);
  // The first millisecond of which no event can lie at or below the last that is left out.
  const since = complete ? asked : Math.min(until, Math.floor(leftOut / lowestSeqAt(1)) + 1);
  const timeline = timelineOf(asked, since, until);

  const tallies: Tally[][] = [];
  const request = {
    below: (latest?.start ?? 0) + 1,
    order: "oldest",
    rows: scan.rowsPerStep,
  } as const;
  for (let above = lowestSeqAt(since) - 1; latest && above < latest.start; ) {
    const range = await measureRange(db, indexed, { ...request, above });
    if (!range) break;
    tallies.push(await tallyCalls(db, range.entries, timeline));
    above = range.end;
  }

  const tools = toolsOf(tallies.flat());
  return {
    since: new Date(since).toISOString(),
    until: new Date(until).toISOString(),
    complete,
    bucketMs: timeline.bucketMs,
    buckets: bucketsOf(tallies.flat(), timeline),
    tools: tools.slice(0, MOST_TOOLS),
    toolsLeftOut: Math.max(0, tools.length - MOST_TOOLS),
  };
}

/** Buckets are counted from the time that was asked for, so a caller's midnight gives its own days. */
function timelineOf(asked: number, since: number, until: number): Timeline {
  const leastMs = (until - since) / MOST_BUCKETS;
  const bucketMs =
    BUCKET_SIZES_MS.find((ms) => ms >= leastMs) ?? Math.ceil(leastMs / DAY_MS) * DAY_MS;
  return { since, until, bucketMs, origin: since - ((since - asked) % bucketMs) };
}

function bucketsOf(tallies: Tally[], timeline: Timeline): AuditStats["buckets"] {
  const { since, until, origin, bucketMs } = timeline;
  const buckets = Array.from({ length: Math.ceil((until - origin) / bucketMs) }, (_, n) => ({
    at: new Date(Math.max(since, origin + n * bucketMs)).toISOString(),
    ...NO_OUTCOMES,
  }));
  for (const { bucket, mark, outcome, count } of tallies) {
    const ending = mark === "unasked" || mark === "refused" ? mark : outcome;
    const counts = buckets[bucket];
    if (counts && ending) counts[ending] += count;
  }
  return buckets;
}

function toolsOf(tallies: Tally[]): ToolStats[] {
  return [...Map.groupBy(tallies, ({ tool }) => tool)]
    .map(([tool, own]) => toolOf(tool, own))
    .sort((a, b) => b.asked - a.asked || b.wouldAsk - a.wouldAsk || callsOf(b) - callsOf(a));
}

function toolOf(tool: string, tallies: Tally[]): ToolStats {
  const stats: ToolStats = { tool, ...NO_CALLS };
  for (const { mark, outcome, count, edited } of tallies) {
    if (mark !== "askedAgain") stats[mark] += count;
    if (outcome) stats[outcome] += count;
    if (outcome === "refused") stats.refusedAfterApproval += count;
    stats.edited += edited;
  }
  const waits = Float64Array.from(
    tallies.flatMap(({ waits }): number[] => JSON.parse(waits)),
  ).sort();
  if (waits.length === 0) return stats;
  const quantile = (share: number): number => waits[Math.ceil(share * waits.length) - 1] ?? 0;
  return { ...stats, waitedMs: { median: quantile(0.5), p90: quantile(0.9) } };
}

export interface Timeline {
  since: number;
  until: number;
  /** Where bucket 0 starts. */
  origin: number;
  bucketMs: number;
}

export interface Tally {
  tool: string;
  bucket: number;
  mark: "asked" | "askedAgain" | "unasked" | "refused" | "remembered" | "wouldAsk" | "wouldRefuse";
  /** Of an approval request. Null while it is pending, or if it was replaced. */
  outcome: "approved" | "rejected" | "lapsed" | "refused" | null;
  count: number;
  edited: number;
  /** A JSON array: how long each approval request waited for its last answer. */
  waits: string;
}

/** A guard can add any number of denials to a released call. The outcome is in the first events. */
const EVENTS_PER_REQUEST = 100;

const code = sql`event ->> '$.code'`;
const waitedMs = sql`event ->> '$.waitedMs'`;

/**
 * The one event that a call is counted by. A free read leaves only its result, so every free call
 * is counted by that. The other events of a held call are found by its `authorizationId`.
 */
const MARK = sql`case
  when authorization_id is not null then case when kind = 'obligation' and ${code} = 'requires-approval'
    then iif(event ->> '$.replaces' is null, 'asked', 'askedAgain') end
  when kind = 'executed' then 'unasked'
  when kind = 'approved' and ${code} = 'remembered' then 'remembered'
  when kind = 'denied' and ${code} is not 'already_released'
    then iif(event ->> '$.observed', 'wouldRefuse', 'refused')
  when kind = 'obligation' and ${code} = 'requires-approval' and event ->> '$.observed' then 'wouldAsk'
end`;

/**
 * `[outcome, edited, waitedMs]`. An `approved` event may be only part of a quorum, so a request counts
 * as approved if there is proof of a release: its own event, a result, or a second attempt denied.
 * A denial with no `waitedMs` is the policy's, when it decided again after the last approval.
 */
const ENDING = sql`(
  select json_array(
    case
      when max(${code} = 'denied_by_person') then 'rejected'
      when max(kind = 'denied' and ${waitedMs} is not null) then 'lapsed'
      when max(kind in ('allowed_write', 'executed') or ${code} is 'already_released') then 'approved'
      when max(kind = 'denied') then 'refused'
    end,
    max(${code} is 'edited'),
    max(${waitedMs}))
  from (
    select kind, event from ${auditEvents} indexed by audit_by_authorization
    where tenant_id = marked.tenant_id and authorization_id = marked.authorization_id
    order by seq limit ${EVENTS_PER_REQUEST}))`;

function tallyCalls(db: D1Database, entries: SQL, timeline: Timeline): Promise<Tally[]> {
  const { since, until, origin, bucketMs } = timeline;
  // A request to `can` counts only if it has a `toolCallId`.
  const isCall = sql`tool_call_id is not null`;
  return query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.all<Tally>(sql`
      with marked as materialized (
        select tenant_id, authorization_id, resource_id as tool, ${MARK} as mark,
          round(unixepoch(at, 'subsec') * 1000) as ms
        from ${entries} and kind != 'allowed_write' and ${isCall}
      ), ended as materialized (
        select tool, mark, cast((ms - ${origin}) / ${bucketMs} as integer) as bucket,
          case when authorization_id is not null then ${ENDING} end as ending
        from marked where mark is not null and ms >= ${since} and ms < ${until}
      )
      select tool, bucket, mark, ending ->> 0 as outcome, count(*) as count,
        total(ending ->> 1) as edited,
        json_group_array(ending ->> 2) filter (where ending ->> 0 != 'lapsed') as waits
      from ended group by tool, bucket, mark, outcome`),
  );
}
