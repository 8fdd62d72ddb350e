import { isJsonObject, type Json } from "../../protocol/json.ts";
import { withoutFields } from "../../protocol/redact.ts";
import type { AttributeType, Filter, PermissionScope, Scalar } from "../../protocol/scope.ts";
import { byCodePoint } from "../compare.ts";
import { type FilterLeaf, LIST_TESTS, type ScopeField, translate } from "./leaf.ts";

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
export function holds(test: FilterLeaf, cell: Scalar | string[]): boolean {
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

/** A value of the wrong type, or a column that was not selected. It is not taken for absent. */
export const UNREADABLE = Symbol("unreadable");
export type RowValue = Scalar | string[] | null | typeof UNREADABLE;

export interface RowReader {
  /** False also for a row that names no tenant. */
  inTenant: boolean;
  cell(name: string, field: ScopeField): RowValue;
}

const DECIMAL = /^-?\d+(\.\d+)?$/;

function own(row: object, key: string): unknown {
  return Object.hasOwn(row, key) ? Reflect.get(row, key) : undefined;
}

/** The `attributes` of a row that is shaped like a `ResourceRef`. */
function attributesOf(scope: PermissionScope, row: object): object | undefined {
  const attributes = own(row, "attributes");
  return !isSqlRow(scope, row) && isJsonObject(attributes) ? attributes : undefined;
}

function isSqlRow({ tenantColumn }: PermissionScope, row: object): boolean {
  return tenantColumn !== "tenantId" && Object.hasOwn(row, tenantColumn);
}

function readRow(scope: PermissionScope, row: object): RowReader {
  const tenantId = own(row, "tenantId");
  if (isSqlRow(scope, row)) {
    const stored = fromDriver(own(row, scope.tenantColumn), "string");
    return {
      inTenant: stored === scope.tenantId && (tenantId ?? stored) === stored,
      cell: (_name, { column, type }) =>
        Object.hasOwn(row, column) ? toCell(fromDriver(own(row, column), type), type) : UNREADABLE,
    };
  }
  const inTenant = typeof tenantId === "string" && tenantId === scope.tenantId;
  const attributes = attributesOf(scope, row);
  if (attributes) {
    return {
      inTenant: inTenant && (own(row, "type") ?? scope.resourceType) === scope.resourceType,
      cell: (name, { type }) => toCell(own(name === "id" ? row : attributes, name), type),
    };
  }
  return {
    inTenant,
    cell(name, { column, type }) {
      const key = keysFor(name, column).find((each) => Object.hasOwn(row, each));
      return toCell(own(row, key ?? name), type);
    },
  };
}

/** What a flat row may call a field. An ORM returns the column `owner_id` as `ownerId`. */
function keysFor(name: string, column: string): string[] {
  return [name, column, column.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase())];
}

/** SQLite has no booleans or lists, pg returns `numeric` as text, and ids are often integers. */
function fromDriver(value: unknown, type: AttributeType): unknown {
  const isInteger = typeof value === "bigint" || Number.isSafeInteger(value);
  switch (type) {
    case "string":
      return isInteger ? String(value) : value;
    case "number":
      return isInteger || (typeof value === "string" && DECIMAL.test(value))
        ? Number(value)
        : value;
    case "boolean":
      return isInteger && [0, 1].includes(Number(value)) ? Boolean(value) : value;
    case "list":
      try {
        return typeof value === "string" ? (JSON.parse(value) ?? value) : value;
      } catch {
        return value;
      }
  }
}

function toCell(value: unknown, type: AttributeType): RowValue {
  if (value === null || value === undefined) return null;
  if (type === "string" && typeof value === "string") return value;
  if (type === "boolean" && typeof value === "boolean") return value;
  if (type === "number" && typeof value === "number" && Number.isFinite(value)) return value;
  if (type === "list" && Array.isArray(value) && value.every((item) => typeof item === "string")) {
    return value;
  }
  return UNREADABLE;
}
