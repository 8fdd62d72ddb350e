import { env } from "cloudflare:workers";
import { beforeAll, expect, test } from "vitest";
import { searchAudit } from "../../src/server/audit/search.ts";
import { summarizeAudit } from "../../src/server/audit/stats.ts";
import { watchD1 } from "../support/watched-d1.ts";

const EVENTS = 1_000_000;
const START = Date.parse("2026-01-01T00:00:00Z");
const timeOf = (n) => START + n * 1000;
const idOf = (n) => String(n).padStart(7, "0");

// One event a second. Of each hundred, four are a call that was approved and the rest are free calls.
const FILL = `
  with recursive counted(n) as (select ?1 union all select n + 1 from counted where n + 1 < ?2)
  insert into audit_events (seq, event)
  select (${START} + n * 1000) * 1000, printf(
    '{"tenantId":"acme","id":"%07d","kind":"%s","principalId":"user-%d","conversationId":"c%05d",%s"at":"%s","resource":{"id":"refund_order"},"toolCallId":"c"}',
    n,
    case n % 100 when 0 then 'obligation' when 1 then 'approved' else iif(n % 2, 'executed', 'allowed_write') end,
    n / 100 % 50,
    n / 100,
    iif(n % 100 > 3, '', printf('"authorizationId":"auth_%05d",%s', n / 100, case n % 100
      when 0 then '"code":"requires-approval",'
      when 1 then printf('"approverId":"manager-%d","waitedMs":1000,', n / 100 % 1000) end)),
    strftime('%Y-%m-%dT%H:%M:%fZ', ${START / 1000} + n, 'unixepoch'))
  from counted`;

beforeAll(async () => {
  for (let from = 0; from < EVENTS; from += 250_000) {
    await env.DB.prepare(FILL)
      .bind(from, from + 250_000)
      .run();
  }
}, 300_000);

/** The database, and how many rows each of its queries has read. */
function metered() {
  const d1 = watchD1(env.DB);
  const reads = [];
  d1.intercept = async (_, send) => {
    const result = await send();
    reads.push(result.meta.rows_read);
    return result;
  };
  return { db: d1.db, reads, total: () => reads.reduce((sum, rows) => sum + rows, 0) };
}

function idsWhere(matches, order, count) {
  const ids = [];
  for (let step = 0; step < EVENTS && ids.length < count; step++) {
    const n = order === "oldest" ? step : EVENTS - 1 - step;
    if (matches(n)) ids.push(idOf(n));
  }
  return ids;
}

const callOf = (n) => Math.floor(n / 100);

test.for(
  [
    [{}, () => true],
    [{ kind: "approved" }, (n) => n % 100 === 1],
    [{ kind: "policy_changed" }, () => false],
    [{ principalId: "user-7" }, (n) => callOf(n) % 50 === 7],
    [{ approverId: "manager-7" }, (n) => n % 100 === 1 && callOf(n) % 1000 === 7],
    [{ conversationId: "c05000" }, (n) => callOf(n) === 5000],
    [{ authorizationId: "auth_05000" }, (n) => callOf(n) === 5000 && n % 100 < 4],
    [{ since: timeOf(500_000) }, (n) => n >= 500_000],
    [{ kind: "executed" }, (n) => n % 2 === 1 && n % 100 !== 1],
    [{ resourceId: "refund_order" }, () => true],
    // The console's own: a filter within a period, and one call's story.
    [{ since: timeOf(500_000), kind: "approved" }, (n) => n >= 500_000 && n % 100 === 1],
    [
      { conversationId: "c05000", principalId: "user-0", toolCallId: "c" },
      (n) => callOf(n) === 5000,
    ],
  ].flatMap((it) => ["oldest", "newest"].map((order) => [order, ...it])),
)(
  "%s first, a page of %j costs what it holds, not what the log does",
  async ([order, filter, matches]) => {
    const found = [];
    let page = { more: true, next: undefined };
    for (let pages = 0; pages < 3 && page.more; pages++) {
      const { db, total } = metered();
      page = await searchAudit(db, {
        tenantId: "acme",
        order,
        after: page.next,
        limit: 50,
        ...filter,
      });
      found.push(...page.events.map(({ id }) => id));
      expect(total()).toBeLessThan(2000);
    }
    expect(found).toEqual(idsWhere(matches, order, 150));
  },
);

test("a filter with no index finds the far end of the log, and no query reads much of it", async () => {
  const { db, reads } = metered();
  const search = { tenantId: "acme", order: "newest", limit: 50, until: timeOf(3) };
  const found = [];
  for (let page = { more: true, next: undefined }; page.more; ) {
    page = await searchAudit(db, { ...search, after: page.next });
    found.push(...page.events.map(({ id }) => id));
  }
  expect(found).toEqual([2, 1, 0].map(idOf));
  expect(Math.max(...reads)).toBeLessThan(101_000);
});

test("the figures of a range that is too large cover its end exactly, and say so", async () => {
  const { db, reads, total } = metered();
  const stats = await summarizeAudit(db, { tenantId: "acme", since: START, until: timeOf(EVENTS) });
  expect(stats).toMatchObject({
    complete: false,
    since: new Date(timeOf(899_999) + 1).toISOString(),
    tools: [{ asked: 1000, approved: 1000, unasked: 48_000, waitedMs: { median: 1000 } }],
  });
  expect(stats.buckets.reduce((sum, { unasked }) => sum + unasked, 0)).toBe(48_000);
  // The first query only counts entries of an index.
  expect(Math.max(...reads.slice(1))).toBeLessThan(30_000);
  expect(total()).toBeLessThan(500_000);
});

test("the figures of an hour long ago cost that hour alone", async () => {
  const { db, total } = metered();
  const range = { since: timeOf(3600), until: timeOf(7200) };
  expect(await summarizeAudit(db, { tenantId: "acme", ...range })).toMatchObject({
    complete: true,
    tools: [{ asked: 36, approved: 36, unasked: 36 * 48 }],
  });
  expect(total()).toBeLessThan(30_000);
});
