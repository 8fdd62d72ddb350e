import { DatabaseSync } from "node:sqlite";
import { PGlite } from "@electric-sql/pglite";
import * as fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { decide } from "../../../src/core/policy/decide.ts";
import { scopeOf } from "../../../src/core/policy/scope.ts";
import { matches, rowSecuritySql, toSql, withScope } from "../../../src/sdk/scope/index.ts";
import { userWith } from "../policy/fixtures.ts";
import { type World, world } from "./arbitraries.ts";
import { NOW, publish } from "./support.ts";

const POLICIES = Number(process.env.SCOPE_POLICIES ?? 150);
const SEED = Number(process.env.SCOPE_SEED ?? 1);

const sqlite = new DatabaseSync(":memory:");
const postgres = new PGlite();

beforeAll(async () => {
  // The collations are ones under which a careless filter would go wrong.
  sqlite.exec(`CREATE TABLE documents (n INTEGER, org TEXT COLLATE NOCASE, id TEXT COLLATE NOCASE,
    "Owner Id" TEXT COLLATE NOCASE, title TEXT COLLATE RTRIM, level REAL, is_open INTEGER, tags TEXT)`);
  const empty = publish({ reader: [], editor: [], ofBundle: [], ofTenant: [], ofAgent: [] });
  const shape = scopeOf(empty, userWith(), { resourceType: "document", now: NOW });
  await postgres.exec(`
    CREATE TABLE documents (n integer, org text, id text, "Owner Id" text COLLATE "unicode",
      title text, level double precision, is_open boolean, tags text[]);
    CREATE ROLE app;
    GRANT SELECT ON documents TO app;
    ${rowSecuritySql("documents", shape)}`);
});

afterAll(async () => {
  sqlite.close();
  await postgres.close();
});

async function store(rows: World["rows"]) {
  const records = rows.map(({ tenantId, id, attributes }, n) => {
    const { owner, title, level, open, tags } = attributes;
    return {
      n,
      org: tenantId,
      id: id ?? null,
      "Owner Id": owner,
      title,
      level,
      is_open: open,
      tags,
    };
  });
  sqlite.exec("DELETE FROM documents");
  const insert = sqlite.prepare("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?)");
  for (const { is_open, tags, ...rest } of records) {
    const flag = is_open === null ? null : Number(is_open);
    insert.run(...Object.values(rest), flag, tags && JSON.stringify(tags));
  }
  await postgres.exec("TRUNCATE documents");
  await postgres.query(
    "INSERT INTO documents SELECT * FROM json_populate_recordset(NULL::documents, $1::text::json)",
    [JSON.stringify(records)],
  );
}

const select = (where: string) => `SELECT n FROM documents WHERE ${where} ORDER BY n`;
const numbers = (rows: unknown[]) => rows.map((row) => (row as { n: number }).n);

test(
  "decide, the predicate, SQLite, Postgres and row-level security agree on every row",
  async () => {
    const seen = { visible: 0, hidden: 0, asked: 0, failed: 0, redacted: 0, mixedPolicies: 0 };
    const property = fc.asyncProperty(world, async (drawn) => {
      const { context, rows } = drawn;
      const policy = publish(drawn);
      const request = { ...drawn.request, now: NOW };
      // A scope travels as JSON, which has no NaN or infinity.
      const scope = JSON.parse(
        JSON.stringify(scopeOf(policy, context, { ...request, resourceType: "document" })),
      );

      const visible: number[] = [];
      for (const [n, row] of rows.entries()) {
        const decision = decide(policy, context, {
          ...request,
          resource: { type: "document", ...row },
        });
        const asked = decision.obligations.some(({ kind }) => kind === "requires-approval");
        seen.asked += Number(asked);
        seen.failed += Number(decision.code === "condition_error");
        if (!decision.allow || asked) continue;
        visible.push(n);
        const redactions = scope.redactions
          .filter(({ filter }) => matches({ ...scope, filter }, row))
          .map(({ fields }) => ({ kind: "redact", fields }));
        expect(redactions).toEqual(decision.obligations);
        seen.redacted += Number(redactions.length > 0);
      }
      seen.visible += visible.length;
      seen.hidden += rows.length - visible.length;
      const own = rows.filter(({ tenantId }) => tenantId === context.tenantId);
      seen.mixedPolicies += Number(visible.length > 0 && visible.length < own.length);

      await store(rows);
      const [lite, pg] = [toSql(scope, "sqlite"), toSql(scope, "postgres")];
      const secured = await withScope(postgres, scope, (tx) => tx.query(select("true")), {
        role: "app",
      });
      expect({
        predicate: rows.flatMap((row, n) => (matches(scope, row) ? n : [])),
        sqlite: numbers(sqlite.prepare(select(lite.text)).all(...lite.params)),
        postgres: numbers((await postgres.query(select(pg.text), pg.params)).rows),
        rowSecurity: numbers(secured.rows),
      }).toEqual({ predicate: visible, sqlite: visible, postgres: visible, rowSecurity: visible });
    });
    await fc.assert(property, { seed: SEED, numRuns: POLICIES, endOnFailure: true });

    if (process.env.SCOPE_POLICIES) console.info(seen);
    const total = seen.visible + seen.hidden;
    expect(Math.min(seen.visible, seen.hidden)).toBeGreaterThan(total / 5);
    expect(Math.min(seen.asked, seen.failed, seen.redacted)).toBeGreaterThan(total / 100);
    expect(seen.mixedPolicies).toBeGreaterThan(POLICIES / 3);
  },
  60_000 + POLICIES * 200,
);

test("the order of rules never shows in a scope", async () => {
  const property = fc.property(world, ({ context, request, rows: _, ...rules }) => {
    const reversed = Object.entries(rules).map(([name, list]) => [name, list.toReversed()]);
    const [first, second] = [rules, Object.fromEntries(reversed)].map((it) =>
      JSON.stringify(
        scopeOf(publish(it), context, { ...request, resourceType: "document", now: NOW }),
      ),
    );
    expect(second).toBe(first);
  });
  await fc.assert(property, { seed: SEED, numRuns: 100 });
});
