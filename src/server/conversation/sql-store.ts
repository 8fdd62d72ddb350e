import {
  type Attempt,
  type Call,
  type CallRef,
  isOpen,
  type OpenCall,
  refOf,
} from "../../core/approvals/call.ts";
import { type History, NO_HISTORY } from "../../core/approvals/evaluate.ts";
import type { AuditEvent } from "../../core/audit/event.ts";
import type { Grant, Notice, NoticeContext } from "../../core/protocol/approvals.ts";
import type { RunFrame } from "../../core/protocol/frames.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { abridge } from "../../core/protocol/text.ts";
import type { QueuedMessage } from "../../core/protocol/transcript.ts";
import { type Entry, frameOf } from "../../core/runs/entry.ts";
import type { InboxEntry, OutcomeEntry } from "../../core/runs/inbox.ts";
import { NEVER_CONNECTED } from "../../core/runs/presence.ts";
import type { MessageReceipt, Presence, RelayedTurn, Run } from "../../core/runs/run.ts";
import { relayedRun } from "../../core/runs/runs.ts";
import type { ConversationStore } from "../../core/runs/store.ts";
import type { PendingNotice } from "../channels/webhook.ts";
import type { Listing } from "../tenant/directory.ts";
import { ChunkedTable } from "./chunked-table.ts";
import { Log } from "./log.ts";
import type { Outboxes } from "./outboxes.ts";
import { SqlResultStore } from "./result-store.ts";
import { decodeRecord, encodeRecord, upgradeCall } from "./schema.ts";

export type ConversationOwner = Omit<Listing, "exists" | "use">;

type AnyOutbox = Outboxes[keyof Outboxes];

/** What a transaction leaves to be done once it is committed. */
export interface Effects {
  frames: { frame: RunFrame; run: Run }[];
  relays: { run: Run; turn: RelayedTurn }[];
  outboxes: Set<AnyOutbox>;
  /** Whether anything but the log was written. */
  changed: boolean;
}

const TITLE_LENGTH = 80;

const PRESENCE_KEY = "presence";
const LISTING_KEY = "listing";
const HISTORY_KEY = "history";
const IDENTITY_KEY = "identity";
const QUEUED_KEY = "queuedMessages";

/** The store in the object's SQLite. Open runs and calls are also cached, since every transaction reads them. */
export class SqlStore implements ConversationStore {
  readonly log: Log;
  readonly results: SqlResultStore;
  readonly #storage: DurableObjectStorage;
  readonly #outboxes: Outboxes;
  readonly #queue: ChunkedTable<RelayedTurn>;
  readonly #openRuns = new Map<string, Run>();
  readonly #openCalls = new Map<string, OpenCall>();
  #presence: Presence;
  #identity: Identity | undefined;
  #history: History | undefined;
  #grants: Grant[] | undefined;
  #awaitingResults: { run: Run | undefined } | undefined;
  /** False while the index is empty, as it stays in a conversation that never asks anybody. */
  #hasIndexed: boolean;
  #effects: Effects | undefined;

  constructor(storage: DurableObjectStorage, outboxes: Outboxes) {
    this.#storage = storage;
    this.#outboxes = outboxes;
    this.#queue = new ChunkedTable(storage.sql, "queue");
    this.results = new SqlResultStore(storage.sql, (...statement) => this.#write(...statement));
    this.#presence = storage.kv.get(PRESENCE_KEY) ?? NEVER_CONNECTED;
    this.#identity = storage.kv.get(IDENTITY_KEY);
    for (const run of this.#select<Run>("SELECT run FROM runs WHERE open")) {
      this.#openRuns.set(run.id, run);
    }
    for (const call of this.#select<OpenCall>("SELECT call FROM calls WHERE open")) {
      this.#openCalls.set(idOf(call), call);
    }
    this.#hasIndexed = this.#first("SELECT call_ref FROM call_index LIMIT 1") !== undefined;
    this.log = new Log(storage, relayedRun({ store: this }) !== undefined);
  }

  /** Undefined if nothing was written since the last time. */
  takeEffects(): Effects | undefined {
    const effects = this.#effects;
    this.#effects = undefined;
    return effects;
  }

  openRuns(): Run[] {
    return [...this.#openRuns.values()];
  }

  findRun(runId: string): Run | undefined {
    return this.#openRuns.get(runId) ?? this.#first("SELECT run FROM runs WHERE id = ?", runId);
  }

  nextAwaitingResults(): Run | undefined {
    const dueAt = "run ->> 'resultsDueAt'";
    this.#awaitingResults ??= {
      run: this.#first(`SELECT run FROM runs WHERE ${dueAt} IS NOT NULL ORDER BY ${dueAt} LIMIT 1`),
    };
    return this.#awaitingResults.run;
  }

  saveRun(run: Run): void {
    if (run.ended) this.#awaitingResults = undefined;
    this.#write(
      "REPLACE INTO runs VALUES (?, ?, ?)",
      run.id,
      Number(!run.ended),
      encodeRecord(run),
    );
    if (!run.ended && !this.#openRuns.has(run.id)) this.setListed(true, ownerOf(run));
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

  findCallByRequest(authorizationId: string): Call | undefined {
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
    const row = [runId, key, generation, Number(isOpen(call)), encodeRecord(call)];
    this.#write("REPLACE INTO calls VALUES (?, ?, ?, ?, ?)", ...row);
    if (authorizationId && authorizationId !== this.#openCalls.get(idOf(call))?.authorizationId) {
      const ref = JSON.stringify(refOf(call));
      this.#write("INSERT OR IGNORE INTO questions VALUES (?, ?)", authorizationId, ref);
    }
    if (isOpen(call)) this.#openCalls.set(idOf(call), call);
    else this.#openCalls.delete(idOf(call));
  }

  findIndexed(key: string, limit: number): Call[] {
    if (!this.#hasIndexed) return [];
    const query = "SELECT call_ref FROM call_index WHERE key = ? ORDER BY call_seq DESC LIMIT ?";
    return [...this.#select<CallRef>(query, key, limit)].flatMap((ref) => this.findCall(ref) ?? []);
  }

  setIndexed(key: string, call: Call, isIndexed: boolean): void {
    const row = [key, call.callSeq ?? 0];
    this.#hasIndexed = true;
    if (isIndexed) {
      this.#write("REPLACE INTO call_index VALUES (?, ?, ?)", ...row, JSON.stringify(refOf(call)));
    } else {
      this.#write("DELETE FROM call_index WHERE key = ? AND call_seq = ?", ...row);
    }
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
    this.#write("REPLACE INTO attempts VALUES (?, ?, ?)", runId, id, encodeRecord(attempt));
  }

  queueLength(): number {
    return this.#queue.count();
  }

  enqueue(turn: RelayedTurn): void {
    this.#pending().changed = true;
    this.#queue.insert(this.#queue.lastPosition() + 1, turn);
  }

  dequeue(): RelayedTurn | undefined {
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
    this.#put(QUEUED_KEY, messages);
  }

  findReceipt(messageId: string): MessageReceipt | undefined {
    return this.#first("SELECT receipt FROM receipts WHERE id = ?", messageId);
  }

  saveReceipt(receipt: MessageReceipt): void {
    const row = [receipt.messageId, Date.now(), JSON.stringify(receipt)];
    this.#write("REPLACE INTO receipts VALUES (?, ?, ?)", ...row);
  }

  identity(): Identity | undefined {
    return this.#identity;
  }

  saveIdentity(identity: Identity): void {
    this.#put(IDENTITY_KEY, identity);
    this.#identity = identity;
  }

  presence(): Presence {
    return this.#presence;
  }

  savePresence(presence: Presence): void {
    this.#put(PRESENCE_KEY, presence);
    this.#presence = presence;
  }

  history(): History {
    this.#history ??= this.#storage.kv.get<History>(HISTORY_KEY) ?? NO_HISTORY;
    return this.#history;
  }

  saveHistory(history: History): void {
    this.#put(HISTORY_KEY, history);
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
    this.#pending().outboxes.add(this.#outboxes.audit);
    this.#outboxes.audit.add(event);
  }

  auditBacklog(): number {
    return this.#outboxes.audit.backlog();
  }

  /** Tells the tenant that this conversation exists, which it does from its first run or MCP session, or is gone. */
  setListed(exists: boolean, owner?: ConversationOwner): void {
    const known = this.#storage.kv.get<Listing>(LISTING_KEY);
    const listing = known ?? owner;
    if (!listing || known?.exists === exists) return;
    this.#storage.kv.put(LISTING_KEY, { ...listing, exists });
    this.#post(this.#outboxes.tenant, { ...listing, exists });
  }

  markUsed(run: Run, message = ""): void {
    const { agent, threadId, openedAt: at } = run;
    // Nobody can list a program's conversations.
    if (threadId === undefined || run.identity.keyId) return;
    const title = abridge(message.trim(), TITLE_LENGTH) || undefined;
    const use = { agent, threadId, title, at };
    this.#post(this.#outboxes.tenant, { ...ownerOf(run), exists: true, use });
  }

  /** Deletes the runs that ended by then, with all that belongs to them. */
  deleteRunsEndedBy(time: number): void {
    const old = "SELECT id FROM runs WHERE run ->> 'endedAt' <= ?";
    this.#write(`DELETE FROM questions WHERE call_ref ->> 'runId' IN (${old})`, time);
    this.#write(`DELETE FROM call_index WHERE call_ref ->> 'runId' IN (${old})`, time);
    const oldReplies = `SELECT seq FROM model_replies WHERE run_id IN (${old})`;
    this.#write(`DELETE FROM model_reply_keys WHERE seq IN (${oldReplies})`, time);
    this.#write(`DELETE FROM model_replies WHERE run_id IN (${old})`, time);
    this.#write(`DELETE FROM attempts WHERE run_id IN (${old})`, time);
    this.#write(`DELETE FROM calls WHERE run_id IN (${old})`, time);
    this.#write(`DELETE FROM runs WHERE id IN (${old})`, time);
    this.#write(
      "DELETE FROM receipts WHERE at <= ? AND receipt ->> 'runId' NOT IN (SELECT id FROM runs)",
      time,
    );
    const query = "SELECT min(run ->> 'afterSeq') AS seq FROM runs";
    const { seq } = this.#storage.sql.exec<{ seq: number | null }>(query).one();
    if (seq === null) this.#storage.kv.delete(QUEUED_KEY);
    this.log.forgetThrough(seq ?? this.log.lastSeq);
  }

  postToTenant(message: InboxEntry | OutcomeEntry): void {
    this.#post(this.#outboxes.tenant, message);
  }

  notify({ origin }: Run, notice: Notice, context: NoticeContext): void {
    this.#post(this.#outboxes.webhook, { notice, origin, ...context } satisfies PendingNotice);
  }

  relay(run: Run, turn: RelayedTurn): void {
    this.#pending().relays.push({ run, turn });
  }

  #pending(): Effects {
    this.#effects ??= { frames: [], relays: [], outboxes: new Set(), changed: false };
    return this.#effects;
  }

  #post(outbox: AnyOutbox, message: object): void {
    this.#pending().outboxes.add(outbox);
    outbox.post({ json: JSON.stringify(message), atMs: Date.now() });
  }

  #write(query: string, ...bindings: SqlStorageValue[]): void {
    this.#pending().changed = true;
    this.#storage.sql.exec(query, ...bindings);
  }

  #put(key: string, value: unknown): void {
    this.#pending().changed = true;
    this.#storage.kv.put(key, value);
  }

  /** Each query selects one column, which holds JSON. */
  *#select<T>(query: string, ...bindings: SqlStorageValue[]): Generator<T> {
    const upgrade = query.startsWith("SELECT call FROM") ? upgradeCall : undefined;
    for (const [json] of this.#storage.sql.exec(query, ...bindings).raw<[string]>()) {
      yield decodeRecord(json, upgrade) as T;
    }
  }

  #first<T>(query: string, ...bindings: SqlStorageValue[]): T | undefined {
    return [...this.#select<T>(query, ...bindings)][0];
  }
}

export function ownerOf({
  identity,
  conversationId,
}: Pick<Run, "identity" | "conversationId">): ConversationOwner {
  const { tenantId, principalId, keyId } = identity;
  return { tenantId, principalId, keyId, conversationId };
}

function idOf({ runId, key, generation }: CallRef): string {
  return JSON.stringify([runId, key, generation]);
}
