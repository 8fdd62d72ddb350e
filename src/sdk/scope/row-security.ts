import { POSTGRES, POSTGRES_CASTS } from "../../core/cel/query/dialects.ts";
import { documentKey } from "../../core/cel/query/json-path.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { PermissionScope } from "../../core/protocol/scope.ts";

/** The transaction-local settings that `withScope` sets and a table's policy reads. */
export const SETTINGS = {
  tenant: "countersign.tenant",
  resourceType: "countersign.resource_type",
  path: "countersign.path",
  variables: "countersign.variables",
};

const TENANT_TYPES = ["text", "citext", "uuid", "integer", "bigint"] as const;

/** The parts of a scope that are the same for every principal. Any scope of the type will do. */
export type ResourceShape = Pick<PermissionScope, "resourceType" | "fields" | "tenantColumn">;

/** The options of `rowSecuritySql`. */
export interface RowSecurityOptions {
  /** The table's schema. Default: the search path decides. */
  schema?: string;
  /** The tenant column's type, so that its index is used. Default: `text`, also for `varchar`. */
  tenantType?: (typeof TENANT_TYPES)[number];
}

const { quote } = POSTGRES;

/** Statements that put a table under row-level security. Run them again when its fields change. */
export function rowSecuritySql(
  table: string,
  shape: ResourceShape,
  { schema, tenantType = "text" }: RowSecurityOptions = {},
): string {
  if (!TENANT_TYPES.includes(tenantType)) {
    const message = `tenantType must be one of ${TENANT_TYPES.join(", ")}`;
    throw new CountersignError("invalid_input", message);
  }
  const target = schema === undefined ? quote(table) : `${quote(schema)}.${quote(table)}`;
  const tenant = quote(shape.tenantColumn);
  // A subquery is evaluated once for a statement, so the path is not parsed again for each row.
  // Permissive policies are ORed, so the scope is restrictive: no other policy can widen it.
  // Postgres shows no row without a permissive one, which is all that countersign_base is for.
  return `ALTER TABLE ${target} ENABLE ROW LEVEL SECURITY;
ALTER TABLE ${target} FORCE ROW LEVEL SECURITY;
DROP POLICY IF EXISTS countersign_base ON ${target};
DROP POLICY IF EXISTS countersign_scope ON ${target};
CREATE POLICY countersign_scope ON ${target} AS RESTRICTIVE USING (
  ${tenant} = ${setting("tenant")}::${tenantType}
  AND (
    ${tenant}::text COLLATE "C" = (SELECT ${setting("tenant")})
    AND (SELECT ${setting("resourceType")} = ${literal(shape.resourceType)})
    AND jsonb_path_match(
      ${rowDocument(shape)},
      (SELECT ${setting("path")}::jsonpath),
      (SELECT ${setting("variables")}::jsonb),
      true
    )
  ) IS TRUE
);
CREATE POLICY countersign_base ON ${target} USING (true);
`;
}

/** After its transaction, a local setting reads as the empty string and not as NULL. */
function setting(name: keyof typeof SETTINGS): string {
  return `nullif(current_setting('${SETTINGS[name]}', true), '')`;
}

function literal(text: string): string {
  return `E'${text.replaceAll("\\", "\\\\").replaceAll("'", "''")}'`;
}

/** A Postgres function takes 100 arguments. */
const PAIRS_PER_CALL = 50;

function rowDocument({ fields }: ResourceShape): string {
  const pairs = Object.values(fields).map(
    (field) =>
      `${literal(documentKey(field))}, ${quote(field.column)}${POSTGRES_CASTS[field.type]}`,
  );
  const calls: string[] = [];
  do {
    calls.push(`jsonb_build_object(${pairs.splice(0, PAIRS_PER_CALL).join(", ")})`);
  } while (pairs.length > 0);
  return calls.join(" || ");
}
