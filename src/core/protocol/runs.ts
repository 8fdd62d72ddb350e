import type { Denial, Obligation, ToolEffect } from "./decision.ts";
import type { Json, JsonObject } from "./json.ts";

export const RUN_TOKEN_HEADER = "Countersign-Run-Token";
export const BACKEND_KEY_HEADER = "Countersign-Backend-Key";
export const THREAD_HEADER = "Countersign-Thread";
export const PRINCIPAL_HEADER = "Countersign-Principal";
export const TENANT_HEADER = "Countersign-Tenant";

export interface OpenedRun {
  runId: string;
  runToken: string;
  expiresAt: string;
}

/** A deferred call that has every approval. Submitting its tool and input claims it. */
export interface ApprovedCall {
  /** The gateway's id for the call. */
  callId: string;
  /** The id that the model first gave it. */
  toolCallId: string;
  /** The tool's name. */
  tool: string;
  /** What was approved, after any edit. A schema's defaults and transforms are already applied. */
  input: Json;
}

/** Whom a run acts for. */
export interface RunContext {
  principalId: string;
  tenantId: string;
  roleIds: string[];
  conversationId: string;
}

export interface ResumedRunReply extends OpenedRun {
  context: RunContext;
  threadId: string;
  call: ApprovedCall;
}

export interface ListedTool {
  name: string;
  effect: ToolEffect;
  description?: string;
  category?: string;
  inputSchema?: JsonObject;
  runsAt?: "provider" | "client";
}

export interface Catalog {
  context: RunContext;
  tools: ListedTool[];
  /** The names asked about that the bundle does not declare: a misconfiguration, not a refusal. */
  undeclared: string[];
  /** Those of the request's `unguarded` that were left out, because the policy must see their calls. */
  unguarded?: string[];
  /** In a resumed run: the calls that it was opened to claim. */
  resume?: ApprovedCall[];
}

export interface CallRequest {
  toolCallId: string;
  tool: string;
  input: Json;
  /** A random id for one execution. The same attempt always gets the same final reply. */
  attempt: string;
  waitSeconds?: number;
  /** The kinds of obligation that the guard can carry out. */
  honours?: string[];
  /** What the backend's own code looked up. Conditions read it, and the person sees it. */
  facts?: JsonObject;
  /** The guard can look up the facts of an edited input, when a `parked` reply has `edited`. */
  refreshesFacts?: boolean;
  /** That input, with its facts. */
  edited?: { input: Json; facts: JsonObject };
  /** Asks for `approvals` in the release, for a host that has a policy of its own to meet. */
  listApprovals?: boolean;
  /** The guard understands a `deferred` reply. Only such a request joins or claims an earlier call. */
  canDefer?: boolean;
}

/** A call whose caller has gone on without the answer. */
export interface DeferredCall {
  /** The gateway's id for the call. */
  callId: string;
  /** The id of its approval request. */
  authorizationId: string;
  /** When that request expires, in ISO 8601. */
  expiresAt: string;
  /** With the agent's key, this opens a run for the call once it is approved. */
  resumeId: string;
}

/** One person's approval of a call. */
export interface ApprovedBy {
  principalId: string;
  /** The roles that they held when they answered, inherited ones included. */
  roles: readonly string[];
  /** If the request had been escalated when they answered: the `after` of that step, in milliseconds. */
  escalatedMs?: number;
}

export type CallReply = {
  /** The gateway's id for the call, the same from its first submission to its result. */
  callId: string;
} & (
  | {
      status: "allowed";
      input: Json;
      obligations: Obligation[];
      policyVersion: number;
      /** Only if the request set `listApprovals`. */
      approvals?: ApprovedBy[];
    }
  | { status: "parked"; authorizationId: string; expiresAt: string; edited?: { input: Json } }
  | ({ status: "deferred" } & DeferredCall)
  | ({ status: "denied" } & Denial)
);

export interface CallResult {
  attempt: string;
  output: Json;
  isError: boolean;
}
