import type { AuditEvent } from "../../core/audit/event.ts";
import type {
  AuthorizationPolicy,
  ExecutionContext,
  ToolDescriptor,
} from "../../core/policy/port.ts";
import type { Obligation } from "../../core/protocol/decision.ts";
import type { Json } from "../../core/protocol/json.ts";
import type { ApprovedBy } from "../../core/protocol/runs.ts";
import type { ToolOutcome } from "../guard/tool-io.ts";

/** What a tool is told about the call that it executes. */
export interface ToolExecution {
  readonly context: ExecutionContext;
  readonly toolCallId: string;
  readonly signal?: AbortSignal | undefined;
}

/** A tool's description and its function. */
export interface ProvidedTool extends Omit<ToolDescriptor, "agent"> {
  /** `input` is the JSON that was decided and approved. A stream gives its last value. */
  execute(input: Json, execution: ToolExecution): unknown;
}

/** A source of tools, such as a module or an MCP server. */
export interface ToolProvider {
  /** Names it in errors. Default: its place in `providers`. */
  name?: string;
  listTools(context: ExecutionContext): ProvidedTool[] | Promise<ProvidedTool[]>;
}

/** The call that an `ApprovalCheck` is asked about. */
export interface ApprovalCheckRequest extends ToolExecution {
  readonly agent: string;
  readonly tool: string;
  /** A copy: changing it changes nothing that runs. */
  readonly input: Json;
  /** A copy of the call's obligations. Each `requires-approval` says who must approve. */
  readonly obligations: readonly Obligation[];
}

/** An `ApprovalCheck`'s answer. Only `approved: true` lets the call go on. */
export type ApprovalCheckResult =
  | {
      approved: true;
      /**
       * Everybody who approved, the requester included. An obligation with `approvers` needs it.
       * Without it, this answer counts as the requester's approval alone.
       */
      approvals?: readonly ApprovedBy[];
      /** For the audit log, when there is no `approvals`. */
      approverId?: string;
      /** Redactions to carry out besides the policy's own. */
      obligations?: readonly Obligation[];
      /** Called once, with the redacted outcome, also if the call is denied after all. */
      settle?(outcome: ToolOutcome): void | Promise<void>;
    }
  | {
      approved: false;
      /** The model reads it. */
      reason?: string;
      /** Set when nobody could be asked, so that it is not taken for a refusal. */
      code?: "capability_unavailable" | "unavailable";
    };

/** Gets a person's answer to a call that requires approval. If it throws, the call is denied. */
export type ApprovalCheck = (
  request: ApprovalCheckRequest,
) => ApprovalCheckResult | Promise<ApprovalCheckResult>;

export type ApprovalField = "ToolRegistryConfig.approval" | "DelegatingToolDeps.approvals";

/** A tool needs approval that its layer can never get. */
export interface ToolMisconfiguration {
  tool: string;
  field: ApprovalField;
  message: string;
}

export interface LayerConfig {
  /** Decides each call. It comes from `createPolicy` or `connect`. */
  policy: AuthorizationPolicy;
  /** The agent of the bundle that declares the tools. */
  agent: string;
  /** Called once for each tool and layer, however many registries share this function. */
  onMisconfiguration?: ((problem: ToolMisconfiguration) => unknown) | undefined;
  /** Gets what the policy cannot know: approvals, and the layer's own denials. */
  audit?: ((event: AuditEvent) => unknown) | undefined;
}

/** The options of `createToolRegistry`. */
export interface ToolRegistryConfig extends LayerConfig {
  /** Where the tools come from. No two may serve the same name. */
  providers: readonly ToolProvider[];
  /** Covers every tool. Without it, a call that requires approval is `capability_unavailable`. */
  approval?: ApprovalCheck | undefined;
}

/** The options of `delegatingTool`. */
export interface DelegatingToolDeps extends LayerConfig {
  /** Covers this tool. Without it, a call that requires approval is `capability_unavailable`. */
  approvals?: ApprovalCheck | undefined;
}

/** One of the two independent enforcement points in front of a tool. */
export interface Layer extends LayerConfig {
  field: ApprovalField;
  check: ApprovalCheck | undefined;
}
