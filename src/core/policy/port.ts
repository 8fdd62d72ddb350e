import type { Obligation, PolicyDenialCode, ToolEffect } from "../protocol/decision.ts";
import type { Json, JsonObject } from "../protocol/json.ts";
import type { PermissionScope } from "../protocol/scope.ts";

/** Who is acting. It comes from a verified token and stored memberships, never from a request. */
export interface ExecutionContext {
  readonly principalId: string;
  readonly tenantId: string;
  /** The roles held directly. Those that they inherit are added when deciding. */
  readonly roleIds: readonly string[];
  readonly attributes?: JsonObject;
  readonly claims?: JsonObject;
  readonly conversationId?: string;
}

/** What an action is done to. Conditions read its `attributes`. */
export interface ResourceRef {
  type: string;
  tenantId: string;
  id?: string;
  attributes?: JsonObject;
}

/** The policy's answer. `allow` alone is never enough: the caller must also meet every obligation. */
export type Decision =
  | {
      allow: true;
      code?: undefined;
      reason?: undefined;
      ruleId: string;
      obligations: readonly Obligation[];
      policyVersion: number;
    }
  | {
      allow: false;
      /**
       * `invalid_input` breaks a tool's schema. `paused` was stopped by an operator. `unavailable`
       * could not be decided or recorded.
       */
      code: PolicyDenialCode | "invalid_input" | "paused" | "unavailable";
      reason: string;
      ruleId?: string;
      obligations: readonly Obligation[];
      policyVersion: number;
    };

/** A host's tool. Only `name` and `agent` are read: what a tool does is the bundle's to say. */
export interface ToolDescriptor {
  name: string;
  /** Default: the agent that the policy acts for. */
  agent?: string;
  effect?: ToolEffect;
  description?: string;
  category?: string;
  inputSchema?: JsonObject;
}

/** For a tool, the call that is being decided. */
export interface CanOptions {
  /** The call's arguments. */
  input?: Json;
  /** The model's id for the call. */
  toolCallId?: string;
}

/** Decides what a principal may do. If a method rejects, the action must not go ahead. */
export interface AuthorizationPolicy {
  /** Decides one action on one resource. */
  can(
    context: ExecutionContext,
    action: string,
    resource: ResourceRef,
    options?: CanOptions,
  ): Promise<Decision>;
  /** Those of `tools` that discovery may show, in their order. Each call still needs `can`. */
  filterTools<T extends ToolDescriptor>(context: ExecutionContext, tools: T[]): Promise<T[]>;
  /** The filter to apply before listing or searching. `action` defaults to `read`. */
  scope(context: ExecutionContext, resourceType: string, action?: string): Promise<PermissionScope>;
}
