import { isJsonObject } from "../../protocol/json.ts";
import type { AttributeType, PermissionScope, Scalar } from "../../protocol/scope.ts";
import type { Field } from "./leaf.ts";

/** A value of the wrong type, or a column that was not selected. It is not taken for absent. */
export const UNREADABLE = Symbol("unreadable");
export type Cell = Scalar | string[] | null | typeof UNREADABLE;

export interface RowReader {
  /** False also for a row that names no tenant. */
  inTenant: boolean;
  cell(name: string, field: Field): Cell;
}

const DECIMAL = /^-?\d+(\.\d+)?$/;

function own(row: object, key: string): unknown {
  return Object.hasOwn(row, key) ? Reflect.get(row, key) : undefined;
}

/** The `attributes` of a row that is shaped like a `ResourceRef`. */
export function attributesOf(scope: PermissionScope, row: object): object | undefined {
  const attributes = own(row, "attributes");
  return !isSqlRow(scope, row) && isJsonObject(attributes) ? attributes : undefined;
}

function isSqlRow({ tenantColumn }: PermissionScope, row: object): boolean {
  return tenantColumn !== "tenantId" && Object.hasOwn(row, tenantColumn);
}

export function readRow(scope: PermissionScope, row: object): RowReader {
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
export function keysFor(name: string, column: string): string[] {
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

function toCell(value: unknown, type: AttributeType): Cell {
  if (value === null || value === undefined) return null;
  if (type === "string" && typeof value === "string") return value;
  if (type === "boolean" && typeof value === "boolean") return value;
  if (type === "number" && typeof value === "number" && Number.isFinite(value)) return value;
  if (type === "list" && Array.isArray(value) && value.every((item) => typeof item === "string")) {
    return value;
  }
  return UNREADABLE;
}
