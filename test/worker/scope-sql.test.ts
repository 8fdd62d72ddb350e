import { env } from "cloudflare:workers";
import { beforeAll, expect, test } from "vitest";
import { toSql } from "../../src/core/cel/query/sql.ts";

const fields = {
  owner: { type: "string", column: "owner" },
  level: { type: "number", column: "level" },
  open: { type: "boolean", column: "open" },
  tags: { type: "list", column: "tags" },
  lost: { type: "string", column: "lost" },
};

async function idsPassing(filter) {
  const scope = { tenantId: "acme", tenantColumn: "tenant_id", fields, filter };
  const { text, params } = toSql(scope, "sqlite");
  const rows = await env.DB.prepare(`SELECT id FROM notes WHERE ${text}`)
    .bind(...params)
    .raw();
  return rows.flat();
}

beforeAll(async () => {
  await env.DB.exec(`CREATE TABLE notes (id, tenant_id, owner, level, open, tags)
    INSERT INTO notes VALUES (1, 'acme', 'user-1', 1, 1, '["a"]'), (2, 'acme', 'other', 2, 0, '["b"]'), (3, 'globex', 'user-1', 1, 1, '["a"]')`);
});

test.each([
  { op: "in", field: "owner", values: Array.from({ length: 500 }, (_, at) => `user-${at}`) },
  { op: "starts_with", field: "owner", value: "user", negated: false },
  { op: "ends_with", field: "owner", value: "er", negated: true },
  { op: "lt", field: "level", value: 1.5 },
  { op: "eq", field: "open", value: true },
  { op: "has_only", field: "tags", values: ["a"] },
])("D1 binds and runs $op", async (filter) => {
  expect(await idsPassing(filter)).toEqual([1]);
});

test("a column that the table lacks is an error, and is not read as a string", async () => {
  await expect(idsPassing({ op: "ne", field: "lost", value: "x" })).rejects.toThrow(
    /no such column/,
  );
});
