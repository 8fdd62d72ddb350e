import type { AgentSpec, ToolSpec } from "../../core/policy/spec.ts";

export type FoundTool = Pick<ToolSpec, "name" | "description" | "inputSchema" | "runsAt"> & {
  /** An MCP server's `readOnlyHint`. Servers get it wrong, so it is only ever a comment. */
  claimsReadOnly?: boolean;
};

/** What was learnt from an MCP server, a module or a model request. */
export interface Source {
  tools: FoundTool[];
  mcp?: AgentSpec["mcp"];
  model?: AgentSpec["model"];
  /** The names of the secrets that those need. */
  secrets: string[];
  warnings: string[];
}
