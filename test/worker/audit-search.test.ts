import { env } from "cloudflare:workers";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { searchAudit } from "../../src/server/audit/search.ts";
import { appendEvents } from "../../src/server/durable/audit-outbox.ts";
import { auditEvent } from "../support/audit-event.ts";
import { watchD1 } from "../support/watched-d1.ts";

const START = Date.parse("2026-01-01T00:00:00Z");
const iso = (ms) => new Date(ms).toISOString();

const append = (events) =>
  appendEvents(
    env.DB,
    events.map((event) => ({ json: JSON.stringify(event), atMs: Date.parse(event.at) })),
  );

test("following `next` gives exactly the matching events in either order, however late they arrive", async () => {
  const id = fc.constantFrom("a", "b");
  const time = fc.integer({ min: START, max: START + 6 });
  const fields = {
    kind: fc.constantFrom("denied", "executed"),
    principalId: id,
    conversationId: id,
    runId: id,
    callId: id,
    toolCallId: id,
    authorizationId: id,
    approverId: id,
    resourceId: id,
  };
  const batch = fc.array(fc.record({ ...fields, at: time }), {
    minLength: 1,
    maxLength: 10,
    size: "max",
  });
  const filter = fc
    .tuple(
      fc.record({ ...fields, since: time, until: time }),
      fc.subarray([...Object.keys(fields), "since", "until"], { maxLength: 2 }),
    )
    .map(([values, keys]) => Object.fromEntries(keys.map((key) => [key, values[key]])));
  const batches = fc.array(batch, { minLength: 1, maxLength: 3 });

  const holds = fc.asyncProperty(
    batches,
    filter,
    fc.integer({ min: 1, max: 5 }),
    async (batches, filter, limit) => {
      await env.DB.exec("DELETE FROM audit_events");
      const { since = 0, until = Infinity, ...exact } = filter;
      const [expected, found] = [[], []];
      let after = 0;
      for (const [b, rows] of batches.entries()) {
        const events = rows.map(({ at, resourceId, ...rest }, n) =>
          auditEvent("acme", `${b}.${n}`, {
            ...rest,
            at: iso(at),
            resource: { type: "tool", id: resourceId },
          }),
        );
        await append(events.flatMap((event) => [event, { ...event, tenantId: "globex" }]));
        const matches = (row) =>
          row.at >= since &&
          row.at < until &&
          Object.entries(exact).every(([key, value]) => row[key] === value);
        expected.push(...events.filter((_, n) => matches(rows[n])));
        for (let more = true; more; ) {
          const page = await searchAudit(
            env.DB,
            { tenantId: "acme", after, limit, ...filter },
            { rowsPerStep: 3, steps: 2 },
          );
          expect(page.events.length).toBeLessThanOrEqual(limit);
          found.push(...page.events);
          ({ next: after, more } = page);
        }
      }
      expect(found).toEqual(expected);

      const backwards = [];
      for (let page = { more: true, next: undefined }; page.more; ) {
        page = await searchAudit(
          env.DB,
          { tenantId: "acme", order: "newest", after: page.next, limit, ...filter },
          { rowsPerStep: 3, steps: 2 },
        );
        backwards.push(...page.events);
      }
      expect(backwards).toEqual(expected.toReversed());
    },
  );
  await fc.assert(holds, { seed: 2, numRuns: 60 });
});

test("tenants whose ids differ only after a NUL stay apart", async () => {
  await append([auditEvent("nul", "e1"), auditEvent("nul\u0000x", "e2")]);
  const idsOf = async (tenantId) =>
    (await searchAudit(env.DB, { tenantId, after: 0, limit: 9 })).events.map(({ id }) => id);
  expect([await idsOf("nul"), await idsOf("nul\u0000x")]).toEqual([["e1"], ["e2"]]);
});

test.each([
  [{}, "audit_by_tenant"],
  [{ since: START }, "audit_by_tenant"],
  [{ runId: "a", kind: "executed" }, "audit_by_tenant"],
  [{ kind: "denied" }, "audit_by_kind"],
  [{ principalId: "a", kind: "denied" }, "audit_by_principal"],
  [{ approverId: "a" }, "audit_by_approver"],
  [{ conversationId: "a", principalId: "a" }, "audit_by_conversation"],
  [{ authorizationId: "a", conversationId: "a" }, "audit_by_authorization"],
])("a search for %j seeks in %s", async (filter, index) => {
  const ids = { principalId: "a", approverId: "a", conversationId: "a", authorizationId: "a" };
  await append([auditEvent("plans", "e1", ids)]);
  const d1 = watchD1(env.DB);
  await searchAudit(d1.db, { tenantId: "plans", after: 0, limit: 10, ...filter });
  await searchAudit(d1.db, { tenantId: "plans", order: "newest", limit: 10, ...filter });
  expect(d1.trips).toHaveLength(4);
  for (const sql of d1.trips) {
    const values = Array(sql.split("?").length - 1).fill(1);
    const { results } = await env.DB.prepare(`EXPLAIN QUERY PLAN ${sql}`)
      .bind(...values)
      .all();
    const plan = results.map(({ detail }) => detail).join("\n");
    expect(plan).toMatch(new RegExp(`INDEX ${index} \\(tenant_id=\\?.* AND rowid>\\?`));
    expect(plan).not.toContain("SCAN audit_events");
  }
});
