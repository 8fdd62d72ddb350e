import type { RunFrameType } from "../protocol/frames.ts";
import type { JsonObject } from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { ListedTool } from "../protocol/runs.ts";
import type { LazyCondition } from "./lazy-condition.ts";
import type { Restriction, RuleIndex } from "./rules.ts";
import { fitsPattern } from "./tool-pattern.ts";

export interface SecretRef {
  secret: string;
}

export interface Backend {
  url: string;
  /** The service binding that requests to `url` go through. */
  service?: string;
  protocol: "ai-sdk" | "ag-ui" | "frames";
  /** In bytes. */
  historyLimit?: number;
  headers: Readonly<Record<string, string | SecretRef>>;
  forwardAuthorization: boolean;
  threadIds: "conversation" | "client";
}

export interface McpServer extends Pick<Backend, "url" | "service" | "headers"> {
  name: string;
  resources?: boolean;
  prompts?: boolean;
}

export const VENDORS = ["openai", "anthropic"] as const;
export type Vendor = (typeof VENDORS)[number];

export interface Provider {
  url: string;
  key: SecretRef;
}

/** A fact that is the output of an earlier call. */
export interface DeclaredFact {
  name: string;
  /** The names of tools' entries. */
  from: string[];
  where?: LazyCondition;
  maxAgeMs: number;
}

export interface Tool {
  /** The name of its entry in the bundle, which rules, totals and pauses use. */
  id: string;
  match?: string;
  /** What discovery shows of it. If it was found by `match`, this has its real name. */
  listing: ListedTool;
  auditFields: readonly string[];
  /** What conditions see as `resource`. */
  resource: JsonObject;
  /** Its `authorize`, as one more restriction that requires approval. */
  gate?: Restriction;
  facts: readonly DeclaredFact[];
  /** One sentence about a call. */
  summary?: LazyCondition;
  /** Who may edit a call: with `true`, its requester. */
  editable: boolean | "anyone";
  /** Which later calls an answer may free. */
  remember?: LazyCondition;
  /** Its output is somebody else's text. */
  untrusted: boolean;
}

/** The settings that a run keeps from its agent. Plain data, since it is stored with the run. */
export interface RunSettings {
  authorizeTimeoutMs: number;
  runTimeoutMs: number;
  /** Absent if the agent never defers a call. */
  deferral?: { afterMs: number; claimTimeoutMs: number };
  ifClosed: "deny" | "stop" | "wait";
  disconnectGraceMs: number;
  /** The grace after a socket drops without a close frame. Runs opened by 0.1.0 have none. */
  dropGraceMs?: number;
  /** The frame types that clients get, with `stream: false` applied and `error` added. */
  emit: readonly RunFrameType[];
  /** Whether the bundle has a webhook to tell of its approval requests. */
  notifies: boolean;
  /** Whether it has a Slack channel to post them to. */
  postsToSlack?: boolean;
  showMessage?: boolean;
}

/** How an agent that has taken over the answer path reads a chat request. */
export interface AnswerPath {
  memoryThreadId?: LazyCondition;
  authorizeId?: LazyCondition;
  authorizeAllow?: LazyCondition;
}

/** An agent of the bundle, with its defaults filled in. */
export interface Agent {
  name: string;
  type: "ai-agent" | "mcp-router";
  mode: "enforce" | "observe";
  backend?: Backend;
  attach?: SecretRef;
  /** The servers whose tools the gateway runs itself. */
  mcp: readonly McpServer[];
  mcpTimeoutMs: number;
  /** Set if it is a router that can ask. */
  approvals?: "inbox";
  model: Readonly<Partial<Record<Vendor, Provider>>>;
  /** The agents that may stand in one of its tool slots. */
  delegates: readonly string[];
  /** By the names of their entries. `findTool` looks up the name in a call. */
  tools: ReadonlyMap<string, Tool>;
  /** The entries that have `match`, longest pattern first. */
  patterns: readonly { match: string; id: string }[];
  settings: RunSettings;
  /** The entry of `policies` that its `authorizationPolicyId` names. */
  restrictions?: RuleIndex;
  answerPath?: AnswerPath;
}

/** A plain router has no runs, so it cannot ask, and its conditions have no `history`. */
export function hasRuns({ type, approvals }: Partial<Pick<Agent, "type" | "approvals">>): boolean {
  return type !== "mcp-router" || approvals === "inbox";
}

/** The entry of that name, or else the one with the longest pattern that fits. */
export function findTool({ tools, patterns }: Agent, name: string): Tool | undefined {
  const exact = tools.get(name);
  if (exact || name.length > LIMITS.idLength) return exact;
  const pattern = patterns.find(({ match }) => fitsPattern(match, name));
  const tool = pattern && tools.get(pattern.id);
  return tool && { ...tool, listing: { ...tool.listing, name } };
}
