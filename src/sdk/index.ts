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
export { CountersignBaseError, CountersignError } from "../core/protocol/errors.ts";
export type { Json, JsonObject } from "../core/protocol/json.ts";
export type { Filter, PermissionScope } from "../core/protocol/scope.ts";
export { CallDeniedError, OutputWithheldError } from "./guard/tool-io.ts";
export { type ConnectedPolicy, type ConnectOptions, connect } from "./policy/connect.ts";
export { createPolicy, type PolicyOptions } from "./policy/create.ts";
export { gatewayApproval } from "./registry/gateway-approval.ts";
export type { RegistryCall, ToolRegistry } from "./registry/registry.ts";
export { createToolRegistry, delegatingTool } from "./registry/registry.ts";
export type {
  ApprovalCheck,
  ApprovalCheckRequest as ApprovalRequest,
  ApprovalCheckResult as Approval,
  DelegatingToolDeps,
  ProvidedTool,
  ToolExecution,
  ToolMisconfiguration,
  ToolProvider,
  ToolRegistryConfig,
} from "./registry/types.ts";
