import { env } from "cloudflare:workers";
import { sql } from "drizzle-orm";
import { expect, test, vi } from "vitest";
import { query } from "../../src/server/db/query.ts";
import { outage, watchD1 } from "../support/watched-d1.ts";

const CARD = "card-4242";

test.each([
  ["network_lost", sql`select ${CARD}`, outage],
  ["timeout", sql`select ${CARD}`, () => new Promise(() => {})],
  ["missing_table", sql`select ${CARD} from absent`, undefined],
  ["constraint", sql`insert into changes (id) values (${CARD})`, undefined],
])("a failed query is logged as %s, without its values", async (cause, statement, intercept) => {
  using written = vi.spyOn(console, "error").mockImplementation(() => {});
  const watched = watchD1(env.DB);
  watched.intercept = intercept;
  const timeoutMs = cause === "timeout" ? 10 : 10_000;
  await expect(query(watched.db, timeoutMs, (orm) => orm.all(statement))).rejects.toThrow();
  expect(written.mock.calls.map(([line]) => JSON.parse(line))).toEqual([
    { event: "d1_failed", error: { name: expect.any(String), cause } },
  ]);
});
