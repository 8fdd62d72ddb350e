import type { Attempt, Call, CallRef, OpenCall } from "../approvals/call.ts";
import type { Verdict } from "../approvals/decision.ts";
import type { AuditEvent } from "../audit/event.ts";
import type { Grant, Notice } from "../protocol/approvals.ts";
import type { Identity } from "../protocol/identity.ts";
import type { QueuedMessage } from "../protocol/transcript.ts";
import type { Case } from "./case.ts";
import type { Entry } from "./entry.ts";
import type { History } from "./history.ts";
import type { InboxEntry } from "./inbox.ts";
import type { Presence } from "./presence.ts";
import type { Receipt, Run, Turn } from "./run.ts";
import type { StreamState } from "./stream-state.ts";

/**
 * A conversation's storage, as the gate sees it. Everything written in one step is committed
 * together, and nobody is told of it before then.
 */
export interface Ledger {
  openRuns(): Run[];
  findRun(runId: string): Run | undefined;
  saveRun(run: Run): void;

  /** The calls that are parked or approved. */
  openCalls(): OpenCall[];
  findCall(ref: CallRef): Call | undefined;
  findLatestCall(runId: string, key: string): Call | undefined;
  findCallByQuestion(authorizationId: string): Call | undefined;
  callsOfRun(runId: string): Iterable<Call>;
  saveCall(call: Call): void;

  findAttempt(runId: string, attemptId: string): Attempt | undefined;
  saveAttempt(attempt: Attempt): void;

  queueLength(): number;
  enqueue(turn: Turn): void;
  dequeue(): Turn | undefined;
  /** What clients are shown of the queue. The turns themselves are too large to read for that. */
  queuedMessages(): QueuedMessage[];
  saveQueuedMessages(messages: QueuedMessage[]): void;
  findReceipt(messageId: string): Receipt | undefined;
  saveReceipt(receipt: Receipt): void;

  /** What the principal's newest token says. */
  identity(): Identity | undefined;
  saveIdentity(identity: Identity): void;

  presence(): Presence;
  savePresence(presence: Presence): void;

  history(): History;
  saveHistory(history: History): void;
  grants(): Grant[];
  saveGrant(grant: Grant): void;
  deleteGrant(grantId: string): void;

  lastSeq(): number;
  /** Gives the entry the next `seq`, which it returns. */
  append(run: Run, entry: Omit<Entry, "seq" | "runId">): number;
  entriesAfter(seq: number): Iterable<Entry>;

  audit(event: AuditEvent): void;
  /** How many audit events D1 has yet to take. */
  auditBacklog(): number;
  postToInbox(entry: InboxEntry): void;
  notify(run: Run, notice: Notice): void;
  /** Asks for the backend to be called, once this step is committed. */
  relay(run: Run, turn: Turn): void;
}

export interface Moment {
  now: number;
  /** 32 random hex digits. */
  randomId(): string;
}

/** Everything that one step of the gate may touch. */
export interface Step extends Moment {
  ledger: Ledger;
  /** By run id. Kept in memory only, since a stream does not survive a restart either. */
  streams: Map<string, StreamState>;
  /** Gives a verdict if that takes no waiting, which saves taking the step twice. */
  judgeAtOnce?(call: Case): Verdict | undefined;
}
