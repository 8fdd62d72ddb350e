import { CountersignError } from "../../protocol/errors.ts";
import type { PermissionScope } from "../../protocol/scope.ts";
import {
  type Fragment,
  joined,
  POSTGRES,
  SQLITE,
  type SqlPiece,
  type SqlSyntax,
  sql,
} from "./dialects.ts";
import { type FilterLeaf, LIST_TESTS, type ScopeField, storable, translate } from "./leaf.ts";

/** The databases that `toSql` writes for. */
export type SqlDialect = "sqlite" | "postgres";

/** The options of `toSql`. */
export interface SqlOptions {
  /** The table or alias that qualifies each column, for joins. */
  table?: string;
  /** The number of the first `$n` in Postgres. SQLite's `?` are bound in the order written. */
  firstParameter?: number;
}

/** A SQL expression, and the values of its placeholders in order. */
export interface BoundSql {
  text: string;
  params: unknown[];
}

const OPERATORS = { eq: "=", ne: "<>", lt: "<", le: "<=", gt: ">", ge: ">=" };

/** The scope as one parenthesised boolean expression, tenant included, with every value bound. */
export function toSql(
  scope: PermissionScope,
  dialect: SqlDialect,
  { table, firstParameter = 1 }: SqlOptions = {},
): BoundSql {
  if (!Number.isSafeInteger(firstParameter) || firstParameter < 1) {
    throw new CountersignError("invalid_input", "firstParameter must be a whole number from 1");
  }
  const syntax = syntaxOf(dialect);
  const qualifier = table === undefined ? "" : `${syntax.quote(table)}.`;
  const params: unknown[] = [];
  const numbered = new Map<SqlPiece, string>();

  function write(piece: SqlPiece): string {
    if (typeof piece === "string") return piece;
    if ("column" in piece) return qualifier + syntax.quote(piece.column);
    const placeholder =
      numbered.get(piece) ?? syntax.placeholder(firstParameter + params.push(piece.value) - 1);
    if (dialect === "postgres") numbered.set(piece, placeholder);
    return placeholder;
  }

  return { text: toFragment(scope, dialect).map(write).join(""), params };
}

export function toFragment(scope: PermissionScope, dialect: SqlDialect): Fragment {
  const syntax = syntaxOf(dialect);
  const tenant = [{ column: scope.tenantColumn }];
  return joined(
    [
      // The first test is in the column's own type and collation, for its index. The second is exact.
      sql`${tenant} = ${[{ value: storable(scope.tenantId) }]}`,
      sql`${syntax.operand(tenant, "string")} = ${syntax.bind(scope.tenantId)}`,
      translate<Fragment>(scope.filter, scope.fields, {
        all: (parts) => joined(parts, "AND"),
        any: (parts) => joined(parts, "OR"),
        leaf: (test, field) => joined(conditions(test, field, syntax), "AND"),
      }),
    ],
    "AND",
  );
}

function syntaxOf(dialect: SqlDialect): SqlSyntax {
  if (dialect === "sqlite") return SQLITE;
  if (dialect === "postgres") return POSTGRES;
  throw new CountersignError("invalid_input", 'the SQL dialect must be "sqlite" or "postgres"');
}

function conditions(test: FilterLeaf, field: ScopeField, syntax: SqlSyntax): Fragment[] {
  const column = [{ column: field.column }];
  const readable = syntax.readable(column, field.type);
  const operand = syntax.operand(column, field.type);
  const unless = (negated: boolean, part: Fragment): Fragment[] => [
    readable,
    negated ? sql`NOT (${part})` : part,
  ];
  const indexed = (comparison: Fragment): Fragment[] => {
    const hint = field.type === "string" && syntax.indexHint?.(column, comparison);
    return [hint || readable, sql`${operand} ${comparison}`];
  };

  switch (test.op) {
    case "absent":
      return [sql`${column} IS NULL`];
    case "present":
      return [readable];
    case "eq":
      return indexed(sql`= ${syntax.bind(test.value)}`);
    case "in":
      return indexed(syntax.among(test.values, field.type));
    case "not_in":
      return unless(true, sql`${operand} ${syntax.among(test.values, field.type)}`);
    case "ne":
    case "lt":
    case "le":
    case "gt":
    case "ge":
      return [readable, sql`${operand} ${OPERATORS[test.op]} ${syntax.bind(test.value)}`];
    case "starts_with":
    case "ends_with":
    case "contains":
      return unless(test.negated, syntax.text(operand, test.op, test.value));
    default: {
      const { exists, inside } = LIST_TESTS[test.op];
      return unless(!exists, syntax.hasElement(operand, test.values, inside));
    }
  }
}
