import { sql } from "drizzle-orm";
import {
  type AuditStats,
  callsOf,
  type OutcomeCounts,
  type ToolStats,
} from "../../core/audit/stats.ts";
import { auditEvents } from "../db/schema.ts";
import { lowestSeqAt } from "./append.ts";
import { measureStretch } from "./range.ts";
import { type Tally, type Timeline, tallyCalls } from "./tally.ts";

/** D1 runs one query at a time, so the sum is made in steps, and decisions get in between. */
const SCAN = { events: 100_000, rowsPerStep: 10_000 };

/** An event is stored a little after it happens, so the last ones of a range lie beyond its end. */
const LATE_MS = 60_000;

const MOST_TOOLS = 200;
const MOST_BUCKETS = 48;
const DAY_MS = 86_400_000;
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
}

/** Sums a range, or as much of its end as `scan.events` allows. */
export async function summarizeAudit(
  db: D1Database,
  { tenantId, since: asked, until }: StatsRequest,
  scan = SCAN,
): Promise<AuditStats> {
  const indexed = sql`${auditEvents} indexed by audit_by_tenant where tenant_id = ${tenantId}`;
  const latest = await measureStretch(db, indexed, {
    above: lowestSeqAt(asked) - 1,
    below: lowestSeqAt(until + LATE_MS),
    order: "newest",
    rows: scan.events + 1,
  });
  const complete = !latest || latest.rows <= scan.events;
  // The first millisecond of which no event can lie at or below the one too many.
  const since = complete ? asked : Math.min(until, Math.floor(latest.end / lowestSeqAt(1)) + 1);
  const timeline = timelineOf(asked, since, until);

  const tallies: Tally[][] = [];
  const reach = {
    below: (latest?.start ?? 0) + 1,
    order: "oldest",
    rows: scan.rowsPerStep,
  } as const;
  for (let above = lowestSeqAt(since) - 1; latest && above < latest.start; ) {
    const stretch = await measureStretch(db, indexed, { ...reach, above });
    if (!stretch) break;
    tallies.push(await tallyCalls(db, stretch.entries, timeline));
    above = stretch.end;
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
