import {
  type Attempt,
  type Call,
  type CallRef,
  isOpen,
  type OpenCall,
  refOf,
} from "../../core/approvals/call.ts";
import type { AuditEvent } from "../../core/audit/event.ts";
import type { Grant, Notice } from "../../core/protocol/approvals.ts";
import type { RunFrame } from "../../core/protocol/frames.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import type { QueuedMessage } from "../../core/protocol/transcript.ts";
import { type Entry, frameOf } from "../../core/runs/entry.ts";
import { type History, NO_HISTORY } from "../../core/runs/history.ts";
import type { InboxEntry } from "../../core/runs/inbox.ts";
import { NEVER_CONNECTED, type Presence } from "../../core/runs/presence.ts";
import type { Receipt, Run, Turn } from "../../core/runs/run.ts";
import { relayedRun } from "../../core/runs/runs.ts";
import type { Ledger } from "../../core/runs/store.ts";
import type { Courier } from "../durable/outbox.ts";
import type { Listing } from "../tenant/directory.ts";
import { PiecedTable } from "./chunked-table.ts";
import { Log } from "./log.ts";
import type { Couriers } from "./outboxes.ts";
import type { PendingNotice } from "./webhook.ts";

/** What a step leaves to be done once it is committed. */
export interface Aftermath {
  frames: { frame: RunFrame; run: Run }[];
  relays: { run: Run; turn: Turn }[];
  couriers: Set<Courier>;
  /** Whether anything but the log was written. */
  changed: boolean;
}

const PRESENCE_KEY = "presence";
const LISTING_KEY = "listing";
const HISTORY_KEY = "history";
const IDENTITY_KEY = "identity";
const QUEUED_KEY = "queuedMessages";

/** The ledger in the object's SQLite. What is open is also kept in memory, as every step reads it. */
export class SqlLedger implements Ledger {
  readonly log: Log;
  readonly #storage: DurableObjectStorage;
  readonly #couriers: Couriers;
  readonly #queue: PiecedTable<Turn>;
  readonly #openRuns = new Map<string, Run>();
  readonly #openCalls = new Map<string, OpenCall>();
  #presence: Presence;
  #identity: Identity | undefined;
  #history: History | undefined;
  #grants: Grant[] | undefined;
  #aftermath: Aftermath | undefined;

  constructor(storage: DurableObjectStorage, couriers: Couriers) {
    this.#storage = storage;
    this.#couriers = couriers;
    this.#queue = new PiecedTable(storage.sql, "queue");
    this.#presence = storage.kv.get(PRESENCE_KEY) ?? NEVER_CONNECTED;
    this.#identity = storage.kv.get(IDENTITY_KEY);
    for (const run of this.#select<Run>("SELECT run FROM runs WHERE open")) {
      this.#openRuns.set(run.id, run);
    }
    for (const call of this.#select<OpenCall>("SELECT call FROM calls WHERE open")) {
      this.#openCalls.set(idOf(call), call);
    }
    this.log = new Log(storage, relayedRun({ ledger: this }) !== undefined);
  }

  /** Undefined if nothing was written since the last time. */
  takeAftermath(): Aftermath | undefined {
    const aftermath = this.#aftermath;
    this.#aftermath = undefined;
    return aftermath;
  }

  openRuns(): Run[] {
    return [...this.#openRuns.values()];
  }

  findRun(runId: string): Run | undefined {
    return this.#openRuns.get(runId) ?? this.#first("SELECT run FROM runs WHERE id = ?", runId);
  }

  saveRun(run: Run): void {
    this.#write(
      "REPLACE INTO runs VALUES (?, ?, ?)",
      run.id,
      Number(!run.ended),
      JSON.stringify(run),
    );
    if (!run.ended && !this.#openRuns.has(run.id)) this.setListed(true, run);
    if (run.ended) this.#openRuns.delete(run.id);
    else this.#openRuns.set(run.id, run);
  }

  openCalls(): OpenCall[] {
    return [...this.#openCalls.values()];
  }

  findCall(ref: CallRef): Call | undefined {
    const query = "SELECT call FROM calls WHERE run_id = ? AND key = ? AND generation = ?";
    return this.#openCalls.get(idOf(ref)) ?? this.#first(query, ref.runId, ref.key, ref.generation);
  }

  findLatestCall(runId: string, key: string): Call | undefined {
    const query =
      "SELECT call FROM calls WHERE run_id = ? AND key = ? ORDER BY generation DESC LIMIT 1";
    return this.#first(query, runId, key);
  }

  findCallByQuestion(authorizationId: string): Call | undefined {
    const ref = this.#first<CallRef>(
      "SELECT call_ref FROM questions WHERE id = ?",
      authorizationId,
    );
    return ref && this.findCall(ref);
  }

  callsOfRun(runId: string): Iterable<Call> {
    return this.#select("SELECT call FROM calls WHERE run_id = ?", runId);
  }

  saveCall(call: Call): void {
    const { runId, key, generation, authorizationId } = call;
    const row = [runId, key, generation, Number(isOpen(call)), JSON.stringify(call)];
    this.#write("REPLACE INTO calls VALUES (?, ?, ?, ?, ?)", ...row);
    if (authorizationId && authorizationId !== this.#openCalls.get(idOf(call))?.authorizationId) {
      const ref = JSON.stringify(refOf(call));
      this.#write("INSERT OR IGNORE INTO questions VALUES (?, ?)", authorizationId, ref);
    }
    if (isOpen(call)) this.#openCalls.set(idOf(call), call);
    else this.#openCalls.delete(idOf(call));
  }

  findAttempt(runId: string, attemptId: string): Attempt | undefined {
    return this.#first(
      "SELECT attempt FROM attempts WHERE run_id = ? AND id = ?",
      runId,
      attemptId,
    );
  }

  saveAttempt(attempt: Attempt): void {
    const { runId, id } = attempt;
    this.#write("REPLACE INTO attempts VALUES (?, ?, ?)", runId, id, JSON.stringify(attempt));
  }

  queueLength(): number {
    return this.#queue.count();
  }

  enqueue(turn: Turn): void {
    this.#pending().changed = true;
    this.#queue.insert(this.#queue.lastPosition() + 1, turn);
  }

  dequeue(): Turn | undefined {
    const [first] = this.#queue.after(0);
    if (!first) return undefined;
    this.#pending().changed = true;
    this.#queue.deleteThrough(first.position);
    return first.value;
  }

  queuedMessages(): QueuedMessage[] {
    return this.#storage.kv.get(QUEUED_KEY) ?? [];
  }

  saveQueuedMessages(messages: QueuedMessage[]): void {
    this.#pending().changed = true;
    this.#storage.kv.put(QUEUED_KEY, messages);
  }

  findReceipt(messageId: string): Receipt | undefined {
    return this.#first("SELECT receipt FROM receipts WHERE id = ?", messageId);
  }

  saveReceipt(receipt: Receipt): void {
    const row = [receipt.messageId, Date.now(), JSON.stringify(receipt)];
    this.#write("REPLACE INTO receipts VALUES (?, ?, ?)", ...row);
  }

  identity(): Identity | undefined {
    return this.#identity;
  }

  saveIdentity(identity: Identity): void {
    this.#pending().changed = true;
    this.#storage.kv.put(IDENTITY_KEY, identity);
    this.#identity = identity;
  }

  presence(): Presence {
    return this.#presence;
  }

  savePresence(presence: Presence): void {
    this.#pending().changed = true;
    this.#storage.kv.put(PRESENCE_KEY, presence);
    this.#presence = presence;
  }

  history(): History {
    this.#history ??= this.#storage.kv.get<History>(HISTORY_KEY) ?? NO_HISTORY;
    return this.#history;
  }

  saveHistory(history: History): void {
    this.#pending().changed = true;
    this.#storage.kv.put(HISTORY_KEY, history);
    this.#history = history;
  }

  grants(): Grant[] {
    this.#grants ??= [...this.#select<Grant>("SELECT grant FROM grants")];
    return this.#grants;
  }

  saveGrant(grant: Grant): void {
    this.#write("INSERT INTO grants VALUES (?, ?)", grant.id, JSON.stringify(grant));
    this.#grants = undefined;
  }

  deleteGrant(grantId: string): void {
    this.#write("DELETE FROM grants WHERE id = ?", grantId);
    this.#grants = undefined;
  }

  lastSeq(): number {
    return this.log.lastSeq;
  }

  append(run: Run, partial: Omit<Entry, "seq" | "runId">): number {
    const { frames } = this.#pending();
    const entry = { ...partial, seq: this.log.lastSeq + 1, runId: run.id };
    this.log.append(entry, Date.now());
    const frame = frameOf(entry);
    if (frame) frames.push({ frame, run });
    return entry.seq;
  }

  entriesAfter(seq: number): Iterable<Entry> {
    return this.log.after(seq);
  }

  audit(event: AuditEvent): void {
    this.#pending().couriers.add(this.#couriers.audit);
    this.#couriers.audit.add(event);
  }

  auditBacklog(): number {
    return this.#couriers.audit.backlog();
  }

  /** Tells the tenant that this conversation exists, which it does from its first run, or is gone. */
  setListed(exists: boolean, run?: Run): void {
    const known = this.#storage.kv.get<Listing>(LISTING_KEY);
    const listing = known ?? (run && listingOf(run));
    if (!listing || known?.exists === exists) return;
    this.#storage.kv.put(LISTING_KEY, { ...listing, exists });
    this.#post(this.#couriers.tenant, { ...listing, exists });
  }

  /** Returns when the oldest of the remaining runs ended, or will. Undefined if none remains. */
  forgetRunsEndedBy(time: number): number | undefined {
    const old = "SELECT id FROM runs WHERE run ->> 'endedAt' <= ?";
    this.#write(`DELETE FROM questions WHERE call_ref ->> 'runId' IN (${old})`, time);
    this.#write(`DELETE FROM attempts WHERE run_id IN (${old})`, time);
    this.#write(`DELETE FROM calls WHERE run_id IN (${old})`, time);
    this.#write(`DELETE FROM runs WHERE id IN (${old})`, time);
    this.#write(
      "DELETE FROM receipts WHERE at <= ? AND receipt ->> 'runId' NOT IN (SELECT id FROM runs)",
      time,
    );
    const { seq, endsAt } = this.#storage.sql
      .exec<{ seq: number | null; endsAt: number | null }>(
        `SELECT min(run ->> 'afterSeq') AS seq,
                min(coalesce(run ->> 'endedAt', run ->> 'deadline')) AS endsAt FROM runs`,
      )
      .one();
    if (seq === null) this.#storage.kv.delete(QUEUED_KEY);
    this.log.forgetThrough(seq ?? this.log.lastSeq);
    return endsAt ?? undefined;
  }

  postToInbox(entry: InboxEntry): void {
    this.#post(this.#couriers.tenant, entry);
  }

  notify({ origin }: Run, notice: Notice): void {
    this.#post(this.#couriers.webhook, { notice, origin } satisfies PendingNotice);
  }

  relay(run: Run, turn: Turn): void {
    this.#pending().relays.push({ run, turn });
  }

  #pending(): Aftermath {
    this.#aftermath ??= { frames: [], relays: [], couriers: new Set(), changed: false };
    return this.#aftermath;
  }

  #post(courier: Courier, parcel: object): void {
    this.#pending().couriers.add(courier);
    courier.post({ json: JSON.stringify(parcel), atMs: Date.now() });
  }

  #write(query: string, ...bindings: SqlStorageValue[]): void {
    this.#pending().changed = true;
    this.#storage.sql.exec(query, ...bindings);
  }

  /** Each query selects one column, which holds JSON. */
  *#select<T>(query: string, ...bindings: SqlStorageValue[]): Generator<T> {
    for (const [json] of this.#storage.sql.exec(query, ...bindings).raw<[string]>()) {
      yield JSON.parse(json);
    }
  }

  #first<T>(query: string, ...bindings: SqlStorageValue[]): T | undefined {
    return [...this.#select<T>(query, ...bindings)][0];
  }
}

function listingOf({ identity: { tenantId, principalId }, conversationId }: Run): Listing {
  return { tenantId, principalId, conversationId, exists: true };
}

function idOf({ runId, key, generation }: CallRef): string {
  return JSON.stringify([runId, key, generation]);
}
