import type { AuditEvent } from "../../src/core/audit/event.ts";
import type { Unchecked } from "../support/request.ts";

/** One tool call that the backend will make, and what people will say if they are asked. */
export interface Plan {
  /** Its `toolCallId`, which no other call has. */
  id: string;
  tool: "refund_order" | "issue_credit";
  amount: number;
  /** Two attempts race for it, as when a queue delivers a job twice. */
  attempts: number;
  requester: string;
  answers: { by: string; allow: boolean; amount?: number; afterMs: number; overHttp: boolean }[];
}

/** What the backend and the people saw, in order. None of it comes from the gateway's storage. */
export type Fact =
  | { is: "executed"; call: string; amount: number }
  | { is: "refused"; call: string; code: string }
  | { is: "answering"; call: string; by: string; allow: boolean; amount?: number }
  | { is: "answered"; call: string; by: string; allow: boolean; reply: string }
  | { is: "heard"; thread: string; frame: Unchecked };

export interface History {
  plans: Map<string, Plan>;
  facts: Fact[];
}

/** What the gateway holds once it has come to rest. */
export interface Remains {
  events: AuditEvent[];
  /** The ids in the managers' inboxes. */
  inbox: string[];
}
