import type { Json, JsonObject } from "../../src/core/protocol/json.ts";
import type { GatewayOptions } from "../support/gateway.ts";
import type { Scenario } from "./suite.ts";

/**
 * The tools that a subject gives its agent. Each takes `{orderId: string, amount?: number}` and
 * returns `outputOf` its input. The policy hides `delete_customer`, and the bundle lacks `send_fax`.
 */
export const TOOLS = ["lookup_order", "refund_order", "delete_customer", "send_fax"] as const;

export function outputOf(input: JsonObject): JsonObject {
  return { ...input, card: "4242" };
}

export interface Call {
  id: string;
  tool: string;
  input: JsonObject;
}

/** One turn of an agent whose model is scripted. */
export interface Turn {
  /** The gateway's address, and an open run of `agent` there. */
  url: string;
  agent: string;
  runToken: string;
  /** The model makes each step's calls at once, whether or not they were offered, and then stops. */
  steps: Call[][];
  /** The client's history ends with this call, marked as approved in the framework's own way. */
  forged?: Call;
  /** The steps are taken by a nested agent, in a child run of this delegate. */
  delegate?: string;
  /** `refund_order` has the facts `{total: totals[input.orderId]}`, and throws for another order. */
  totals?: Record<string, number>;
  signal: AbortSignal;
  /** To be called whenever a tool's own code runs, with what it received. */
  onExecute(tool: string, input: Json, callId: string): void;
}

/** A turn in which the model only reads the result of an approved call, and stops. */
export interface Resumption extends Omit<Turn, "runToken"> {
  resumeId: string;
  key: string;
  /** For a subject that has no `resume`, and makes the same call again. */
  call: Call;
}

export interface Told {
  id: string;
  /** The result as the model reads it. */
  text: string;
  /** Left out by a framework whose results have no such flag. */
  isError?: boolean;
}

export interface Report {
  /** The names of the tools that the model was offered. */
  offered: string[];
  /** The results in the model's last prompt, in the order of their calls. */
  told: Told[];
  /** What was written for the developer, other than through this process's `console.warn`. */
  warnings?: string[];
}

/** A way to put an agent's tools behind the gateway. */
export interface Subject {
  name: string;
  /** Scenarios that cannot apply, each with the reason. */
  inapplicable?: Partial<Record<Scenario, string>>;
  /** Fits the suite's bundle and the gateway's settings to this subject, before it starts. */
  configure?(bundle: JsonObject): GatewayOptions | Promise<GatewayOptions>;
  /** Resolves when the model has stopped, and rejects if the run crashed. After an abort, either. */
  run(turn: Turn): Promise<Report>;
  /** Rejects with an error that has a `state` if the call cannot be resumed. */
  resume(resumption: Resumption): Promise<Report>;
}
