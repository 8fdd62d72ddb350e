import type { PermissionScope, Scalar } from "../../protocol/scope.ts";
import { type FilterLeaf, LIST_TESTS, type ScopeField, storable, translate } from "./leaf.ts";

/** A SQL/JSON path predicate, and the values of its variables. */
export interface JsonPath {
  path: string;
  variables: Record<string, Scalar | Scalar[]>;
}

type Bind = (value: Scalar | Scalar[]) => string;

const OPERATORS = { eq: "==", ne: "!=", lt: "<", le: "<=", gt: ">", ge: ">=" };

/**
 * A field's key in the document that the path tests, where an absent field is a JSON null. In
 * strict mode any test of a missing key is unknown, so a field that was added, retyped or moved to
 * another column since the document was laid out passes nothing, not even `absent`.
 */
export function documentKey({ type, column }: ScopeField): string {
  return `${type}:${column}`;
}

export function toJsonPath({ filter, fields }: PermissionScope): JsonPath {
  const values: (Scalar | Scalar[])[] = [];
  const bind: Bind = (value) =>
    `$v${values.push(Array.isArray(value) ? value.map(storable) : storable(value))}`;
  const predicate = translate<string>(filter, fields, {
    all: (parts) => `(${parts.join(" && ") || "1 == 1"})`,
    any: (parts) => `(${parts.join(" || ") || "1 == 0"})`,
    leaf(test, field) {
      const cell = `$.${JSON.stringify(documentKey(field))}`;
      if (test.op === "absent") return `(${cell}.type() == "null")`;
      return `(${readable(cell, field)} && ${condition(test, cell, bind)})`;
    },
  });
  return {
    path: `strict ${predicate}`,
    variables: Object.fromEntries(values.map((value, at) => [`v${at + 1}`, value])),
  };
}

/** NaN and Infinity become JSON strings, so they fail here. */
function readable(cell: string, { type }: ScopeField): string {
  return type === "list"
    ? `${cell}.type() == "array" && !exists(${cell}[*] ? (@.type() != "string"))`
    : `${cell}.type() == "${type}"`;
}

function condition(test: FilterLeaf, cell: string, bind: Bind): string {
  const unless = (negated: boolean, part: string): string => (negated ? `!(${part})` : part);
  switch (test.op) {
    case "present":
    case "absent":
      return "1 == 1";
    case "in":
    case "not_in":
      return unless(test.op === "not_in", `${cell} == ${bind(test.values)}[*]`);
    case "starts_with":
      return unless(test.negated, `${cell} starts with ${bind(test.value)}`);
    case "ends_with":
    case "contains": {
      // A pattern cannot be a variable, so all ASCII punctuation in it is escaped.
      const literal = storable(test.value).replace(/[ -/:-@[-`{-~]/g, "\\$&");
      const pattern = test.op === "ends_with" ? `${literal}$` : literal;
      return unless(test.negated, `${cell} like_regex ${JSON.stringify(pattern)}`);
    }
    case "has_any":
    case "has_none":
    case "has_only":
    case "has_other": {
      const { exists, inside } = LIST_TESTS[test.op];
      const element = unless(!inside, `@ == ${bind(test.values)}[*]`);
      return unless(!exists, `exists(${cell}[*] ? (${element}))`);
    }
    default:
      return `${cell} ${OPERATORS[test.op]} ${bind(test.value)}`;
  }
}
