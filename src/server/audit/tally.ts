/** What a stretch of the log says of tool calls. D1 does the counting, so few rows leave it. */
import { type SQL, sql } from "drizzle-orm";
import { query, TIMEOUT_MS } from "../db/query.ts";
import { auditEvents } from "../db/schema.ts";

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
  /** Of a question. One that is open has none, nor has one that was replaced. */
  outcome: "approved" | "rejected" | "lapsed" | "refused" | null;
  count: number;
  edited: number;
  /** A JSON array: how long each question waited for its last answer. */
  waits: string;
}

/** A guard can add refusals to a released call for ever. What settles a question comes first. */
const EVENTS_PER_QUESTION = 100;

const code = sql`event ->> '$.code'`;
const waitedMs = sql`event ->> '$.waitedMs'`;

/**
 * The one event that a call is counted by. A free read leaves only its result, so every free call
 * is counted by that. The other events of a parked call are reached through its question.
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
 * `[outcome, edited, waitedMs]`. An `approved` event may be one yes of a quorum, so a question counts
 * as approved by what only a release leads to: its own event, a result, or a second attempt turned
 * away. Any other denial that ends no wait is the policy's, on deciding again after the last yes.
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
    order by seq limit ${EVENTS_PER_QUESTION}))`;

export function tallyCalls(db: D1Database, entries: SQL, timeline: Timeline): Promise<Tally[]> {
  const { since, until, origin, bucketMs } = timeline;
  // A question put to `can` counts only if it names the call that it is about.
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
