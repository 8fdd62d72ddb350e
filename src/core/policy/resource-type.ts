import type { FieldTypes } from "../cel/filter/index.ts";
import type { AttributeType } from "../protocol/scope.ts";

/** A declared type of resource, and where its rows keep each field. */
export interface ResourceType {
  fields: FieldTypes;
  /** Only those that the bundle renames. */
  columns: ReadonlyMap<string, string>;
}

export function fieldTypesOf(attributes: Record<string, AttributeType> = {}): FieldTypes {
  return new Map([["id", "string"], ...Object.entries(attributes)]);
}
