import type { Json } from "../../protocol/json.ts";
import { withoutFields } from "../../protocol/redact.ts";
import type { Filter, PermissionScope, Scalar } from "../../protocol/scope.ts";
import { byCodePoint } from "../compare.ts";
import { type Leaf, LIST_TESTS, translate } from "./leaf.ts";
import { attributesOf, keysFor, type RowReader, readRow, UNREADABLE } from "./row.ts";

/**
 * Whether a row is in the scope, tenant included. A row is `{tenantId, id, attributes}`, or flat
 * with `tenantId`, or as a driver returns it, by its SQL columns.
 */
export function matches(scope: PermissionScope, row: object): boolean {
  const reader = readRow(scope, row);
  return reader.inTenant && passes(scope, scope.filter, reader, false);
}

/** A copy of a visible row without the fields that the scope redacts from it. */
export function redactRow<Row extends object>(scope: PermissionScope, row: Row): Partial<Row> {
  const reader = readRow(scope, row);
  const paths = scope.redactions
    // Without its tenant a row's shape is unknown, so a missing column would pass for an absent one.
    .filter(({ filter }) => !reader.inTenant || passes(scope, filter, reader, true))
    .flatMap(({ fields }) => fields)
    .flatMap((path) => spellings(scope, path));
  const nested = attributesOf(scope, row) ? paths.map((path) => `attributes.${path}`) : [];
  return withoutFields({ ...row } as Json, [...paths, ...nested]) as Partial<Row>;
}

function spellings({ fields, tenantColumn }: PermissionScope, path: string): string[] {
  const [name = "", ...rest] = path.split(".");
  const column = name === "tenantId" ? tenantColumn : fields[name]?.column;
  return keysFor(name, column ?? name).map((key) => [key, ...rest].join("."));
}

/** A filter has no `not`, so `ifUnreadable` moves the whole result only in its own direction. */
function passes(
  scope: PermissionScope,
  filter: Filter,
  reader: RowReader,
  ifUnreadable: boolean,
): boolean {
  return translate<boolean>(filter, scope.fields, {
    all: (parts) => parts.every(Boolean),
    any: (parts) => parts.some(Boolean),
    leaf(test, field) {
      const cell = reader.cell(test.field, field);
      if (cell === UNREADABLE) return ifUnreadable;
      return cell === null ? test.op === "absent" : holds(test, cell);
    },
  });
}

/** Whether a value that is present, and of its field's type, passes the test. */
export function holds(test: Leaf, cell: Scalar | string[]): boolean {
  switch (test.op) {
    case "present":
      return true;
    case "absent":
      return false;
    case "eq":
      return cell === test.value;
    case "ne":
      return cell !== test.value;
    case "lt":
      return order(cell, test.value) < 0;
    case "le":
      return order(cell, test.value) <= 0;
    case "gt":
      return order(cell, test.value) > 0;
    case "ge":
      return order(cell, test.value) >= 0;
    case "in":
      return test.values.some((value) => value === cell);
    case "not_in":
      return test.values.every((value) => value !== cell);
    case "starts_with":
      return String(cell).startsWith(test.value) !== test.negated;
    case "ends_with":
      return String(cell).endsWith(test.value) !== test.negated;
    case "contains":
      return String(cell).includes(test.value) !== test.negated;
    default: {
      const { exists, inside } = LIST_TESTS[test.op];
      const values = new Set(test.values);
      return Array.isArray(cell) && cell.some((item) => values.has(item) === inside) === exists;
    }
  }
}

function order(cell: Scalar | string[], value: Scalar): number {
  return typeof cell === "string" && typeof value === "string"
    ? byCodePoint(cell, value)
    : Number(cell) - Number(value);
}
