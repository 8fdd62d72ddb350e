import {
  type Column,
  getTableColumns,
  getTableName,
  is,
  type SQL,
  sql,
  type Table,
} from "drizzle-orm";
import { toSnakeCase } from "drizzle-orm/casing";
import { PgTable } from "drizzle-orm/pg-core";
import { SQLiteTable } from "drizzle-orm/sqlite-core";
import { type SqlDialect, toFragment } from "../../core/cel/query/sql.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { PermissionScope } from "../../core/protocol/scope.ts";

/** The scope as a condition for `.where()`, on a SQLite or Postgres table or its alias. */
export function toDrizzle(scope: PermissionScope, table: Table): SQL {
  const parts = toFragment(scope, dialectOf(table)).map((part) => {
    if (typeof part === "string") return sql.raw(part);
    return "column" in part ? columnOf(table, part.column) : sql.param(part.value);
  });
  return sql.join(parts);
}

function dialectOf(table: Table): SqlDialect {
  if (is(table, PgTable)) return "postgres";
  if (is(table, SQLiteTable)) return "sqlite";
  throw new CountersignError("invalid_input", "toDrizzle takes a SQLite or a Postgres table");
}

function columnOf(table: Table, name: string): Column {
  const columns: Column[] = Object.values(getTableColumns(table));
  // Under drizzle's `casing` option, a column without a name of its own is known by its key.
  const found =
    columns.find((column) => column.name === name) ??
    columns.find((column) => column.keyAsName && toSnakeCase(column.name) === name);
  if (found) return found;
  throw new CountersignError(
    "invalid_input",
    `the table "${getTableName(table)}" has no column "${name}"; add it, or map it under the resource type's columns`,
  );
}
