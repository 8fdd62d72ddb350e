import type { AttributeType, Scalar } from "../../protocol/scope.ts";
import { type ListTest, storable, type TextLeaf } from "./leaf.ts";

/** SQL whose columns and values are still apart from its text, for any query builder to write. */
export type Fragment = SqlPiece[];
export type SqlPiece = string | { column: string } | { value: Scalar | Scalar[] };

/** Only text written in this folder is interpolated as a string. */
export function sql(text: TemplateStringsArray, ...parts: (Fragment | string)[]): Fragment {
  return text.flatMap((piece, at) => [piece, parts[at] ?? []].flat());
}

export function joined(parts: Fragment[], operator: "AND" | "OR"): Fragment {
  if (parts.length === 0) return [operator === "AND" ? "(1 = 1)" : "(1 = 0)"];
  const list = parts.flatMap((part, at) => (at === 0 ? part : sql` ${operator} ${part}`));
  return sql`(${list})`;
}

/** Where the databases differ. `column` is as stored; `operand` is what `operand()` made of it. */
export interface SqlSyntax {
  quote(identifier: string): string;
  placeholder(position: number): string;
  bind(value: Scalar): Fragment;
  /** True if the column holds a value of the type, and never NULL. */
  readable(column: Fragment, type: AttributeType): Fragment;
  /** The column as the policy sees it. Text compares by code point, whatever its collation. */
  operand(column: Fragment, type: AttributeType): Fragment;
  /** A test that is true of every exact match and can use the column's index, if one is needed. */
  indexHint?(column: Fragment, comparison: Fragment): Fragment;
  /** What follows an operand to ask whether it is one of the values. */
  among(values: Scalar[], type: AttributeType): Fragment;
  text(operand: Fragment, op: TextLeaf["op"], value: string): Fragment;
  /** Whether the list has an element inside, or outside, the values. */
  hasElement(operand: Fragment, values: ListTest["values"], inside: boolean): Fragment;
}

/** How a column is read. Through text, a `real` 0.1 is the 0.1 that a driver returns. */
export const POSTGRES_CASTS: Record<AttributeType, string> = {
  string: "::text",
  number: "::text::float8",
  boolean: "::boolean",
  list: "::text[]",
};

const TYPES: Record<string, string> = { string: "text", number: "float8", boolean: "boolean" };

function bindPostgres(value: Scalar): Fragment {
  return sql`${[{ value: storable(value) }]}::${TYPES[typeof value] ?? "text"}`;
}

function bindAll(values: Scalar[], type: AttributeType): Fragment {
  return sql`${[{ value: values.map(storable) }]}::${TYPES[type] ?? "text"}[]`;
}

function operand(column: Fragment, type: AttributeType): Fragment {
  const cast = sql`${column}${POSTGRES_CASTS[type]}`;
  return type === "string" || type === "list" ? sql`${cast} COLLATE "C"` : cast;
}

export const POSTGRES: SqlSyntax = {
  quote: (identifier) => `"${identifier.replaceAll('"', '""')}"`,
  placeholder: (position) => `$${position}`,
  bind: bindPostgres,
  operand,
  among: (values, type) => sql`= ANY (${bindAll(values, type)})`,
  indexHint: (column, comparison) => sql`${column}::text ${comparison}`,

  readable(column, type) {
    const present = sql`${column} IS NOT NULL`;
    const value = operand(column, type);
    // Postgres puts NaN above every number, Infinity included.
    if (type === "number") return sql`${present} AND abs(${value}) < 'Infinity'`;
    if (type !== "list") return present;
    // An array contains itself unless it holds a NULL.
    return sql`${present} AND ${value} <@ ${value} AND coalesce(array_ndims(${column}), 1) = 1`;
  },

  text(text, op, value) {
    const part = bindPostgres(value);
    if (op === "contains") return sql`strpos(${text}, ${part}) > 0`;
    return sql`${op === "starts_with" ? "left" : "right"}(${text}, length(${part})) = ${part}`;
  },

  hasElement(list, values, inside) {
    const bound = bindAll(values, "string");
    return inside ? sql`${list} && ${bound}` : sql`NOT (${list} <@ ${bound})`;
  },
};

function bindSqlite(value: Scalar): Fragment {
  return [{ value: typeof value === "boolean" ? Number(value) : storable(value) }];
}

/** One parameter however long the list, since D1 takes 100 in a statement. */
function among(values: Scalar[]): Fragment {
  return sql`IN (SELECT value FROM json_each(${bindSqlite(JSON.stringify(values.map(storable)))}))`;
}

/** Passed straight to json_each, a column named `path`, `key` or `value` would mean json_each's own. */
function someElement(list: Fragment, test: Fragment): Fragment {
  return sql`EXISTS (SELECT 1 FROM (SELECT ${list} AS list) AS held, json_each(held.list) AS element WHERE ${test})`;
}

/** The JSON functions fail the whole statement on malformed text. */
function asJson(column: Fragment): Fragment {
  return sql`CASE WHEN json_valid(${column}) THEN ${column} ELSE 'null' END`;
}

export const SQLITE: SqlSyntax = {
  // In double quotes, a column that does not exist is read as a string, and `<>` is true of it.
  quote: (identifier) => `\`${identifier.replaceAll("`", "``")}\``,
  placeholder: () => "?",
  bind: bindSqlite,
  among,

  readable(column, type) {
    switch (type) {
      case "string":
        return sql`typeof(${column}) IN ('text', 'integer')`;
      case "number":
        return sql`typeof(${column}) IN ('integer', 'real') AND ${column} NOT IN (9e999, -9e999)`;
      case "boolean":
        return sql`typeof(${column}) IN ('integer', 'real') AND ${column} IN (0, 1)`;
      case "list": {
        const list = asJson(column);
        return sql`json_type(${list}) = 'array' AND NOT ${someElement(list, sql`element.type <> 'text'`)}`;
      }
    }
  },

  operand(column, type) {
    if (type === "list") return asJson(column);
    return type === "string" ? sql`CAST(${column} AS TEXT) COLLATE BINARY` : column;
  },

  text(operand, op, value) {
    if (op !== "ends_with") {
      return sql`instr(${operand}, ${bindSqlite(value)}) ${op === "contains" ? "> 0" : "= 1"}`;
    }
    // On text, substr stops at a NUL, which would pass off the middle of a value as its end.
    return sql`substr(hex(${operand}), -length(hex(${bindSqlite(value)}))) = hex(${bindSqlite(value)})`;
  },

  hasElement: (operand, values, inside) =>
    someElement(operand, sql`element.value ${inside ? "" : "NOT "}${among(values)}`),
};
