export { CallDeniedError } from "../execution/denied.ts";
export { OutputWithheldError } from "../execution/output.ts";
export { delegatingTool } from "./envelope.ts";
export { gatewayApproval } from "./gateway-approval.ts";
export type { RegistryCall, ToolRegistry } from "./registry.ts";
export { createToolRegistry } from "./registry.ts";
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
} from "./types.ts";
