export type { AuditEvent } from "../core/audit/event.ts";
export type {
  AuthorizationPolicy,
  CanOptions,
  Decision,
  ExecutionContext,
  ResourceRef,
  ToolDescriptor,
} from "../core/policy/port.ts";
export type { Obligation, ToolEffect } from "../core/protocol/decision.ts";
export { CountersignError } from "../core/protocol/errors.ts";
export type { Json, JsonObject } from "../core/protocol/json.ts";
export type { Filter, PermissionScope } from "../core/protocol/scope.ts";
export { type ConnectedPolicy, type ConnectOptions, connect } from "./policy/connect.ts";
export { createPolicy, type PolicyOptions } from "./policy/create.ts";
export * from "./registry/index.ts";
