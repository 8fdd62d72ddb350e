export type AttributeType = "string" | "number" | "boolean" | "list";
export type Scalar = string | number | boolean;

/**
 * A test on a row. `field` is `id` or an attribute, and a null counts as absent. There is no `not`:
 * negation is pushed into the leaves, and every leaf but `absent` is false for an absent field. So a
 * filter means the same in two-valued logic as in SQL's three.
 */
export type Filter =
  | { op: "always" | "never" }
  | { op: "and" | "or"; filters: Filter[] }
  | { op: "present" | "absent"; field: string }
  /** Strings are compared by code point. */
  | { op: "eq" | "ne" | "lt" | "le" | "gt" | "ge"; field: string; value: Scalar }
  | { op: "in" | "not_in"; field: string; values: Scalar[] }
  | { op: "starts_with" | "ends_with" | "contains"; field: string; value: string; negated: boolean }
  /** On a list. */
  | { op: "has_any" | "has_none" | "has_only" | "has_other"; field: string; values: string[] };

/** Which rows of one resource type a principal may see. Apply it before searching or ranking. */
export interface PermissionScope {
  resourceType: string;
  /** A row is visible when it is of this tenant and passes `filter`. */
  tenantId: string;
  roleIds: string[];
  filter: Filter;
  /** `fields` must be removed from each visible row that passes `filter`. */
  redactions: { fields: string[]; filter: Filter }[];
  /** The type and SQL column of `id` and of each attribute. */
  fields: Record<string, { type: AttributeType; column: string }>;
  tenantColumn: string;
  policyVersion: number;
}
