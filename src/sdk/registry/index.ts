import { envelop } from "./envelope.ts";
import { buildRegistry, type ToolRegistry } from "./registry.ts";
import type { DelegatingToolDeps, ProvidedTool, Stamp, ToolRegistryConfig } from "./types.ts";

export type { ApprovedBy } from "../../core/protocol/runs.ts";
export { CallDeniedError } from "../execution/denied.ts";
export { OutputWithheldError } from "../execution/output.ts";
export { gatewayApproval } from "./gateway-approval.ts";
export type { RegistryCall, ToolRegistry } from "./registry.ts";
export type {
  Approval,
  ApprovalCheck,
  ApprovalRequest,
  DelegatingToolDeps,
  ProvidedTool,
  ToolExecution,
  ToolMisconfiguration,
  ToolProvider,
  ToolRegistryConfig,
} from "./types.ts";

const stamp: Stamp = () => ({ id: crypto.randomUUID(), at: new Date().toISOString() });

/** Lists and executes the providers' tools under a policy, for a host that runs tools itself. */
export function createToolRegistry(config: ToolRegistryConfig): ToolRegistry {
  return buildRegistry(config, stamp);
}

/** Puts a tool in an envelope with a gate of its own, which holds with or without a registry. */
export function delegatingTool(tool: ProvidedTool, deps: DelegatingToolDeps): ProvidedTool {
  return envelop(tool, deps, stamp);
}
