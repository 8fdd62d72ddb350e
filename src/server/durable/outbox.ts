import { logFailure } from "../log.ts";
import { SingleFlight } from "./single-flight.ts";

export interface OutboxMessage {
  json: string;
  atMs: number;
}

export interface OutboxOptions {
  table: string;
  /** How long to wait for more, so that they share one delivery. */
  gatherMs: number;
  batchSize: number;
  longestRetryMs: number;
  /** Must be harmless to repeat: a crash just after it brings the same messages again. */
  deliver(messages: OutboxMessage[]): Promise<void>;
}

/** A batch ends with the message that takes it past this, so it stays inside D1's 2 MB. */
export const BATCH_BYTES = 750_000;
const SHORTEST_RETRY_MS = 1000;

type OutboxRow = OutboxMessage & { seq: number; bytes: number; [column: string]: SqlStorageValue };

/** Part of released migrations, so it never changes. */
export function outboxSchema(table: string): string {
  return `CREATE TABLE ${table} (seq INTEGER PRIMARY KEY, at_ms INTEGER NOT NULL, json TEXT NOT NULL);`;
}

/** Backing off by a message's age needs no counter, so it outlives an eviction. */
export function retryAt(sinceMs: number, now: number, longestMs: number): number {
  return now + Math.min(Math.max(Math.round((now - sinceMs) / 2), SHORTEST_RETRY_MS), longestMs);
}

/** A transactional outbox: it delivers messages in order, and retries until they arrive. */
export class Outbox {
  readonly #state: DurableObjectState;
  readonly #options: OutboxOptions;
  readonly #drains = new SingleFlight(() => this.#deliver());
  #flushPending = false;
  #failing = false;
  /** Cached, since every call reads it. */
  #backlog: number | undefined;
  #isRetired = false;

  constructor(state: DurableObjectState, options: OutboxOptions) {
    this.#state = state;
    this.#options = options;
  }

  /** Call it inside the transaction that stores what the message is about. */
  post({ json, atMs }: OutboxMessage): void {
    const query = `INSERT INTO ${this.#options.table} (at_ms, json) VALUES (?, ?)`;
    this.#state.storage.sql.exec(query, atMs, json);
    if (this.#backlog !== undefined) this.#backlog += 1;
  }

  /** Call it after the commit. False if a flush was on its way already. */
  flushSoon(): boolean {
    if (this.#flushPending) return false;
    this.#flushPending = true;
    this.#state.waitUntil(this.#flush());
    return true;
  }

  /** Delivers what is waiting. What cannot be delivered stays, and `dueAt` says when to try again. */
  drain(): Promise<void> {
    return this.#drains.run();
  }

  /** How many messages are waiting. They leave in order, so it need not count them. */
  backlog(): number {
    const { table } = this.#options;
    const query = `SELECT coalesce((SELECT max(seq) FROM ${table}) - (SELECT min(seq) FROM ${table}) + 1, 0) AS n`;
    this.#backlog ??= this.#state.storage.sql.exec<{ n: number }>(query).one().n;
    return this.#backlog;
  }

  /** Its table is about to be deleted, so a flush that is under way or still to come must not touch it. */
  retire(): void {
    this.#isRetired = true;
  }

  /** When the alarm must call `drain`, in case a flush fails or the object dies before it. */
  dueAt(now: number): number | undefined {
    const { table, longestRetryMs } = this.#options;
    const [oldest] = this.#state.storage.sql
      .exec<Pick<OutboxRow, "atMs">>(`SELECT at_ms AS atMs FROM ${table} ORDER BY seq LIMIT 1`)
      .toArray();
    return oldest && retryAt(oldest.atMs, now, longestRetryMs);
  }

  async #flush(): Promise<void> {
    await scheduler.wait(this.#failing ? SHORTEST_RETRY_MS : this.#options.gatherMs);
    await this.#drains.idle;
    this.#flushPending = false;
    await this.drain();
  }

  async #deliver(): Promise<void> {
    const { table, deliver } = this.#options;
    try {
      for (let batch = this.#nextBatch(); batch; batch = batch.isFull && this.#nextBatch()) {
        await deliver(batch.rows);
        if (this.#isRetired) return;
        this.#state.storage.sql.exec(`DELETE FROM ${table} WHERE seq <= ?`, batch.lastSeq);
        this.#backlog = undefined;
      }
      this.#failing = false;
    } catch (error) {
      this.#failing = true;
      logFailure("delivery_failed", error, { from: table });
    }
  }

  #nextBatch(): { rows: OutboxRow[]; lastSeq: number; isFull: boolean } | false {
    if (this.#isRetired) return false;
    const { table, batchSize } = this.#options;
    const rows: OutboxRow[] = [];
    let bytes = 0;
    for (const row of this.#state.storage.sql.exec<OutboxRow>(
      `SELECT seq, at_ms AS atMs, json, octet_length(json) AS bytes FROM ${table} ORDER BY seq`,
    )) {
      rows.push(row);
      bytes += row.bytes;
      if (rows.length === batchSize || bytes >= BATCH_BYTES) {
        return { rows, lastSeq: row.seq, isFull: true };
      }
    }
    const last = rows.at(-1);
    return last ? { rows, lastSeq: last.seq, isFull: false } : false;
  }
}
