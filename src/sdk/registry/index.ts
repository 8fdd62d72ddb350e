import { envelop } from "../../gate/registry/envelope.ts";
import { buildRegistry, type ToolRegistry } from "../../gate/registry/registry.ts";
import type {
  DelegatingToolDeps,
  ProvidedTool,
  Stamp,
  ToolRegistryConfig,
} from "../../gate/registry/types.ts";

export { CallDeniedError } from "../../gate/execution/denied.ts";
export { OutputWithheldError } from "../../gate/execution/output.ts";
export type { RegistryCall, ToolRegistry } from "../../gate/registry/registry.ts";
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
} from "../../gate/registry/types.ts";
export type { ApprovedBy } from "../../protocol/runs.ts";
export { gatewayApproval } from "./gateway-approval.ts";

const stamp: Stamp = () => ({ id: crypto.randomUUID(), at: new Date().toISOString() });

/** Lists and executes the providers' tools under a policy, for a host that runs tools itself. */
export function createToolRegistry(config: ToolRegistryConfig): ToolRegistry {
  return buildRegistry(config, stamp);
}

/** Puts a tool in an envelope with a gate of its own, which holds with or without a registry. */
export function delegatingTool(tool: ProvidedTool, deps: DelegatingToolDeps): ProvidedTool {
  return envelop(tool, deps, stamp);
}
