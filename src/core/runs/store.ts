import type { Attempt, Call, CallRef, OpenCall } from "../approvals/call.ts";
import type { CallDecision } from "../approvals/decision.ts";
import type { History } from "../approvals/evaluate.ts";
import type { CallContext } from "../approvals/evaluator.ts";
import type { AuditEvent } from "../audit/event.ts";
import type { ResultStore } from "../facts/results.ts";
import type { Grant, Notice, NoticeContext } from "../protocol/approvals.ts";
import type { Identity } from "../protocol/identity.ts";
import type { ActivePause } from "../protocol/pauses.ts";
import type { Clock } from "../protocol/time.ts";
import type { QueuedMessage } from "../protocol/transcript.ts";
import type { Entry } from "./entry.ts";
import type { InboxEntry, OutcomeEntry } from "./inbox.ts";
import type { MessageReceipt, Presence, RelayedTurn, Run } from "./run.ts";
import type { StreamState } from "./stream-state.ts";

/**
 * A conversation's storage. Everything that one transaction writes is committed together, and
 * nobody is told of it before then.
 */
export interface ConversationStore {
  openRuns(): Run[];
  findRun(runId: string): Run | undefined;
  /** The ended run with the earliest `resultsDueAt`. */
  nextAwaitingResults(): Run | undefined;
  saveRun(run: Run): void;
  /** Puts the conversation at the top of its principal's list. `message` may become its title. */
  markUsed(run: Run, message?: string): void;

  /** The calls that are pending or approved. */
  openCalls(): OpenCall[];
  findCall(ref: CallRef): Call | undefined;
  findLatestCall(runId: string, key: string): Call | undefined;
  findCallByRequest(authorizationId: string): Call | undefined;
  callsOfRun(runId: string): Iterable<Call>;
  saveCall(call: Call): void;
  /** The calls that are indexed under this key, newest first. `call-index.ts` has the keys. */
  findIndexed(key: string, limit: number): Call[];
  setIndexed(key: string, call: Call, isIndexed: boolean): void;

  findAttempt(runId: string, attemptId: string): Attempt | undefined;
  saveAttempt(attempt: Attempt): void;

  queueLength(): number;
  enqueue(turn: RelayedTurn): void;
  dequeue(): RelayedTurn | undefined;
  /** What clients are shown of the queue. The turns themselves are too large to read for that. */
  queuedMessages(): QueuedMessage[];
  saveQueuedMessages(messages: QueuedMessage[]): void;
  findReceipt(messageId: string): MessageReceipt | undefined;
  saveReceipt(receipt: MessageReceipt): void;

  /** What the principal's newest token says. */
  identity(): Identity | undefined;
  saveIdentity(identity: Identity): void;

  presence(): Presence;
  savePresence(presence: Presence): void;

  readonly results: ResultStore;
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
  /** How many audit events have not reached D1 yet. */
  auditBacklog(): number;
  postToTenant(message: InboxEntry | OutcomeEntry): void;
  notify(run: Run, notice: Notice, context: NoticeContext): void;
  /** Has the backend called once this transaction is committed. */
  relay(run: Run, turn: RelayedTurn): void;
}

/** Everything that one synchronous change to a conversation may use. */
export interface Transaction extends Clock {
  store: ConversationStore;
  /** The streams of relayed runs, by run id. */
  streams: Map<string, StreamState>;
  /** The decision, if it needs no I/O. That saves running the transaction twice. */
  evaluateFromCache(call: CallContext): CallDecision | undefined;
  /** As last read. One that has been lifted since does no harm: it ends only runs older than itself. */
  knownPauses(tenantId: string): readonly ActivePause[];
}
