import type { Agent } from "../../core/policy/agent.ts";
import type { Directory } from "./directory.ts";
import type { Guard } from "./guard.ts";
import type { Line } from "./line.ts";
import type { Miswiring } from "./miswiring.ts";

/** What the handlers of one HTTP request work with. */
export interface Exchange {
  agent: Agent;
  guard: Guard;
  line: Line;
  /** Asks the agent's servers for their tools, and stays connected to them while `work` lasts. */
  withDirectory<T>(work: (directory: Directory) => Promise<T>): Promise<T>;
  report(miswirings: readonly Miswiring[]): Promise<void>;
  keyOf(requestId: string | number): Promise<string>;
}
