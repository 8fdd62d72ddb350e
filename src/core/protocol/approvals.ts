import type { Approvers, DenialCode } from "./decision.ts";
import type { ApprovalRequestFrame } from "./frames.ts";
import type { Json } from "./json.ts";

/** A pending approval request, as the inbox shows it. */
export interface OpenApproval extends ApprovalRequestFrame {
  agent: string;
  principalId: string;
  /** The ids of the rules that ask. */
  askedBy: readonly string[];
  askedAt: string;
}

export interface InboxPage {
  approvals: OpenApproval[];
  /** Set if there are more: pass it as `after`. */
  next?: string;
}

/** What became of a request that takes no more answers. It holds no arguments and no notes. */
export type ApprovalOutcome =
  /**
   * It has every approval. The call is decided again before its release, so this is not final.
   * `claimBy`: it is deferred, and runs if it is claimed by this time. Until then it can be denied.
   */
  | { status: "approved"; edited?: true; claimBy?: string }
  /** `edited`: with the requester's arguments in place of the agent's. */
  | { status: "released"; edited?: true }
  /** By a person, the policy, a deadline or the end of the run: `code` says which. */
  | { status: "denied"; code: DenialCode; deniedBy?: string }
  | { status: "replaced"; replacedBy: string };

export type ApprovalStatus =
  | { status: "pending"; approvedBy: string[] }
  | ApprovalOutcome
  /** It takes no more answers, and its conversation has not reported why. */
  | { status: "unknown" };

/** A remembered answer. Until it expires, matching calls in its conversation need no approval. */
export interface Grant {
  id: string;
  agent: string;
  tool: string;
  /** The input that was allowed. */
  approved: Json;
  expiresAt: string;
}

interface NoticeData {
  authorizationId: string;
  tenantId: string;
  principalId: string;
  agent: string;
  tool: string;
}

/** A webhook's payload, without the link. It holds no arguments, and nothing that could answer. */
export type Notice = { timestamp: string } & (
  | {
      type: "approval.requested";
      data: NoticeData & { expiresAt: string; approvers?: Approvers[]; replaces?: string };
    }
  | { type: "approval.granted"; data: NoticeData & { callId: string; resumeId: string } }
  | { type: "approval.settled"; data: NoticeData & { allowed: boolean; code?: string } }
);
