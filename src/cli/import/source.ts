import type { AgentSpec, ToolSpec } from "../../core/policy/spec.ts";

export type FoundTool = Pick<ToolSpec, "name" | "description" | "inputSchema" | "runsAt"> & {
  /** An MCP server's `readOnlyHint`. Servers get it wrong, so it is only ever a comment. */
  claimsReadOnly?: boolean;
};

/** What was learnt from an MCP server or a module. */
export interface Source {
  tools: FoundTool[];
  mcp?: AgentSpec["mcp"];
  /** The names of the secrets that `mcp` needs. */
  secrets: string[];
  warnings: string[];
}
