import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { beforeAll, expect, test } from "vitest";
import { Inbox, PAGE_QUERY } from "../../src/server/tenant/inbox.ts";

const NOW = Date.now();
const ALL = Array.from({ length: 10_000 }, (_, n) => n);
const isRare = (n) => n % 2500 === 2499;
const tenant = () => env.TENANTS.getByName("busy");

beforeAll(async () => {
  const entries = ALL.map((n) => ({
    tenantId: "busy",
    conversationId: `conversation-${n}`,
    authorizationId: `auth_${n}`,
    agent: "assistant",
    principalId: `user-${n % 1000}`,
    roles: isRare(n) ? ["manager", "finance"] : ["manager"],
    deadline: NOW + 3_600_000,
    open: { authorizationId: `auth_${n}` },
  }));
  await tenant().file(entries);
});

/** Runs `work` on the tenant's inbox. `rowsRead` gives what was read since it was last called. */
function withInbox(work) {
  return runInDurableObject(tenant(), (_, { storage: { sql } }) => {
    const cursors = [];
    const exec = (...query) => cursors[cursors.push(sql.exec(...query)) - 1];
    const rowsRead = () => cursors.splice(0).reduce((sum, { rowsRead }) => sum + rowsRead, 0);
    return work(new Inbox({ exec }), rowsRead, sql);
  });
}

test.for([
  ["who may answer them all", "boss", ["manager"], () => true],
  ["who may answer some on two counts", "user-499", ["manager", "finance"], () => true],
  ["who may answer four", "accountant", ["finance"], isRare],
  ["who asked ten", "user-7", [], (n) => n % 1000 === 7],
  ["who may answer none", "intern", ["support"], () => false],
])(
  "of 10,000 open questions, somebody %s gets each once, and pays for no others",
  ([, principalId, roles, isTheirs]) =>
    withInbox((inbox, rowsRead) => {
      const found = [];
      for (let after = "0"; after !== undefined; ) {
        const { approvals, next } = inbox.page(
          { principalId, roles },
          { after: Number(after), limit: 200 },
          NOW,
        );
        expect(rowsRead()).toBeLessThanOrEqual(4 * approvals.length + 10);
        found.push(...approvals.map(({ authorizationId }) => authorizationId));
        after = next;
      }
      expect(found).toEqual(ALL.filter(isTheirs).map((n) => `auth_${n}`));
    }),
);

test("a page, an answer's look-up and the alarm's all seek in an index", () =>
  withInbox((inbox, rowsRead, sql) => {
    const plan = sql
      .exec(`EXPLAIN QUERY PLAN ${PAGE_QUERY}`, "role:manager", 0, NOW, 200)
      .toArray();
    expect(plan.map(({ detail }) => detail)).toEqual([
      "SEARCH audiences USING PRIMARY KEY (audience=? AND position>?)",
      "SEARCH questions USING INTEGER PRIMARY KEY (rowid=?)",
    ]);
    expect(
      inbox.find("auth_9999", { principalId: "accountant", roles: ["finance"] }),
    ).toBeDefined();
    expect(inbox.pruneAt()).toBeGreaterThan(NOW);
    inbox.prune(NOW);
    expect(rowsRead()).toBeLessThan(10);
  }));
