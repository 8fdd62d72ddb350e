import type { Scalar } from "../../protocol/scope.ts";
import { type Fragment, type SqlSyntax, sql } from "./fragment.ts";
import { storable } from "./leaf.ts";

function bind(value: Scalar): Fragment {
  return [{ value: typeof value === "boolean" ? Number(value) : storable(value) }];
}

/** One parameter however long the list, since D1 takes 100 in a statement. */
function among(values: Scalar[]): Fragment {
  return sql`IN (SELECT value FROM json_each(${bind(JSON.stringify(values.map(storable)))}))`;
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
  bind,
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
      return sql`instr(${operand}, ${bind(value)}) ${op === "contains" ? "> 0" : "= 1"}`;
    }
    // On text, substr stops at a NUL, which would pass off the middle of a value as its end.
    return sql`substr(hex(${operand}), -length(hex(${bind(value)}))) = hex(${bind(value)})`;
  },

  hasElement: (operand, values, inside) =>
    someElement(operand, sql`element.value ${inside ? "" : "NOT "}${among(values)}`),
};
