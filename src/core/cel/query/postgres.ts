import type { AttributeType, Scalar } from "../../protocol/scope.ts";
import { type Fragment, type SqlSyntax, sql } from "./fragment.ts";
import { storable } from "./leaf.ts";

/** How a column is read. Through text, a `real` 0.1 is the 0.1 that a driver returns. */
export const POSTGRES_CASTS: Record<AttributeType, string> = {
  string: "::text",
  number: "::text::float8",
  boolean: "::boolean",
  list: "::text[]",
};

const TYPES: Record<string, string> = { string: "text", number: "float8", boolean: "boolean" };

function bind(value: Scalar): Fragment {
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
  bind,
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
    const part = bind(value);
    if (op === "contains") return sql`strpos(${text}, ${part}) > 0`;
    return sql`${op === "starts_with" ? "left" : "right"}(${text}, length(${part})) = ${part}`;
  },

  hasElement(list, values, inside) {
    const bound = bindAll(values, "string");
    return inside ? sql`${list} && ${bound}` : sql`NOT (${list} <@ ${bound})`;
  },
};
