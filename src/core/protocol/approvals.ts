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
  /** Under `showMessage`: the start of the user's message that led to the call. */
  message?: string;
  /** The reason of a pause that covers the call. It can be approved, and is not released meanwhile. */
  paused?: string;
  /** Only under `order=needsYou`: whether the reader's approval is still missing. */
  needsYou?: boolean;
}

/** Whose approval a request still lacks. */
export interface Awaited {
  principals: string[];
  /** Whoever holds one of these, unless they are listed in `except`. */
  roles: string[];
  except: string[];
}

export function isAwaitedOf(
  { principals, roles, except }: Awaited,
  person: { principalId: string; roles: readonly string[] },
): boolean {
  if (principals.includes(person.principalId)) return true;
  return !except.includes(person.principalId) && person.roles.some((it) => roles.includes(it));
}

export interface InboxPage {
  approvals: OpenApproval[];
  /** Set if there are more: pass it as `after`. */
  next?: string;
  /** Only under `order=needsYou`: how many on all pages need the reader. */
  needsYou?: number;
}

/** What became of a request that takes no more answers. It holds no arguments and no notes. */
export type ApprovalOutcome =
  /**
   * It has every approval. The call is decided again before its release, so this is not final.
   * `claimBy`: it is deferred, and runs if it is claimed by this time. Until then it can be denied.
   */
  | { status: "approved"; edited?: true; claimBy?: string }
  /** `edited`: with a person's arguments in place of the agent's. */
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

export interface PendingNoticeData extends NoticeData {
  expiresAt: string;
  approvers?: Approvers[];
  replaces?: string;
}

/** What a notice's delivery needs beside its payload. */
export interface NoticeContext {
  /** Tells apart the notices of one type about one request. */
  sequence?: number;
  summary?: string;
  awaited?: Awaited;
}

/** A webhook's payload, without the link. It holds no arguments, and nothing that could answer. */
export type Notice = { timestamp: string } & (
  | {
      type: "approval.requested" | "approval.escalated" | "approval.reminder";
      data: PendingNoticeData;
    }
  | { type: "approval.granted"; data: NoticeData & { callId: string; resumeId: string } }
  | { type: "approval.settled"; data: NoticeData & { allowed: boolean; code?: string } }
);
