import type { Agent } from "../../core/policy/agent.ts";
import type { ClientStream } from "./client-stream.ts";
import type { Directory, McpMisconfiguration } from "./directory.ts";
import type { McpGuard } from "./guard.ts";

/** What the handlers of one HTTP request work with. */
export interface Exchange {
  agent: Agent;
  guard: McpGuard;
  client: ClientStream;
  /** Asks the agent's servers for their tools, and stays connected to them while `work` lasts. */
  withDirectory<T>(work: (directory: Directory) => Promise<T>): Promise<T>;
  report(misconfigurations: readonly McpMisconfiguration[]): Promise<void>;
  keyOf(requestId: string | number): Promise<string>;
}
