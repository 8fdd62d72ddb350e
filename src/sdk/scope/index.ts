export { matches, redactRow } from "../../core/cel/query/matches.ts";
export {
  type BoundSql,
  type SqlDialect,
  type SqlOptions,
  toSql,
} from "../../core/cel/query/sql.ts";
export { toVectorize, type VectorizeFilter } from "../../core/cel/query/vectorize.ts";
export type { Filter, PermissionScope } from "../../core/protocol/scope.ts";
export { toDrizzle } from "./drizzle.ts";
export { type ResourceShape, type RowSecurityOptions, rowSecuritySql } from "./row-security.ts";
export { type WithScopeOptions, withScope } from "./with-scope.ts";
