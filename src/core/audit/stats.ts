/** How a tool call ended. Each call has at most one, however many approvals it needed. */
export const OUTCOMES = ["unasked", "approved", "rejected", "lapsed", "refused"] as const;
export type Outcome = (typeof OUTCOMES)[number];
export type OutcomeCounts = Record<Outcome, number>;

export interface ToolStats extends OutcomeCounts {
  tool: string;
  /** Calls that needed approval, including those still pending. */
  asked: number;
  /** Approval requests in which the requester edited the arguments. */
  edited: number;
  /** Calls that were approved and then refused. They count in both `asked` and `refused`. */
  refusedAfterApproval: number;
  /** Calls that a remembered answer freed. They are `unasked` once they have run. */
  remembered: number;
  /** In observe mode, where the call runs and so is `unasked` too. */
  wouldAsk: number;
  wouldRefuse: number;
  /** From an approval request to its last answer. Absent if none was answered. */
  waitedMs?: { median: number; p90: number };
}

export interface AuditStats {
  /** What the figures cover, in ISO 8601. `until` is exclusive. */
  since: string;
  until: string;
  /** False if the range had too many events, or reaches into the archive, so that `since` is later than was asked. */
  complete: boolean;
  bucketMs: number;
  /** Oldest first, empty ones included. */
  buckets: (OutcomeCounts & { at: string })[];
  /** Those that ask most come first. */
  tools: ToolStats[];
  /** How many further tools there are. Their calls are in `buckets`. */
  toolsLeftOut: number;
}

export function callsOf({ unasked, refused, asked, refusedAfterApproval }: ToolStats): number {
  return unasked + refused + asked - refusedAfterApproval;
}
