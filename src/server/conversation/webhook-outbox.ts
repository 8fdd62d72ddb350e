import type { Delivery } from "../channels/webhook.ts";
import { type OutboxMessage, retryAt } from "../durable/outbox.ts";
import { SingleFlight } from "../durable/single-flight.ts";
import { logFailure } from "../log.ts";

type Row = { seq: number; atMs: number; json: string; refusals: number; dueMs: number };

const COLUMNS = "seq, at_ms AS atMs, json, refusals, due_ms AS dueMs";
const BUSY_KEY = "webhookBusyUntil";
const LONGEST_RETRY_MS = 600_000;
/** Notices keep their order through a short failure. After this many refusals, later ones go ahead. */
const REFUSALS_IN_ORDER = 3;

/** Like `Outbox`, but a notice that the receiver refuses is retried on a schedule of its own. */
export class WebhookOutbox {
  readonly #state: DurableObjectState;
  readonly #send: (json: string) => Promise<Delivery>;
  readonly #drains = new SingleFlight(() => this.#deliver());
  #isRetired = false;

  /** `send` throws if the receiver does not answer. */
  constructor(state: DurableObjectState, send: (json: string) => Promise<Delivery>) {
    this.#state = state;
    this.#send = send;
  }

  get #sql(): SqlStorage {
    return this.#state.storage.sql;
  }

  post({ json, atMs }: OutboxMessage): void {
    this.#sql.exec("INSERT INTO to_webhook (at_ms, json) VALUES (?, ?)", atMs, json);
  }

  flushSoon(): boolean {
    this.#state.waitUntil(this.drain());
    return true;
  }

  drain(): Promise<void> {
    return this.#drains.run();
  }

  isEmpty(): boolean {
    return this.#after(0) === undefined;
  }

  waiting(): OutboxMessage[] {
    return this.#sql.exec<Row>(`SELECT ${COLUMNS} FROM to_webhook ORDER BY seq`).toArray();
  }

  retire(): void {
    this.#isRetired = true;
  }

  dueAt(now: number): number | undefined {
    let dueAt = Infinity;
    for (let row = this.#after(0); row; row = this.#after(row.seq)) {
      const retry = row.dueMs > now ? row.dueMs : retryAt(row.atMs, now, LONGEST_RETRY_MS);
      dueAt = Math.min(dueAt, retry);
      if (row.refusals < REFUSALS_IN_ORDER) break;
    }
    if (dueAt === Infinity) return undefined;
    const busyUntil = this.#busyUntil();
    return busyUntil > now ? busyUntil : dueAt;
  }

  async #deliver(): Promise<void> {
    try {
      for (let row = this.#after(0); row; row = this.#after(row.seq)) {
        if (Date.now() < this.#busyUntil() || !(await this.#mayPass(row))) return;
      }
    } catch (error) {
      logFailure("delivery_failed", error, { from: "to_webhook" });
    }
  }

  /** Sends the notice if it is due, and says whether later ones may go ahead. */
  async #mayPass({ seq, json, refusals, dueMs }: Row): Promise<boolean> {
    if (Date.now() < dueMs) return refusals >= REFUSALS_IN_ORDER;
    const delivery = await this.#send(json);
    if (this.#isRetired) return false;
    switch (delivery.is) {
      case "done":
        this.#sql.exec("DELETE FROM to_webhook WHERE seq = ?", seq);
        return true;
      case "refused": {
        const { busyUntil } = delivery;
        if (busyUntil) this.#state.storage.kv.put(BUSY_KEY, busyUntil);
        // Counted from the end of the wait, so that later notices get a turn before this one.
        const due = (busyUntil ?? Date.now()) + Math.min(1000 * 2 ** refusals, LONGEST_RETRY_MS);
        const query = "UPDATE to_webhook SET refusals = ?, due_ms = ? WHERE seq = ?";
        this.#sql.exec(query, refusals + 1, due, seq);
        return refusals + 1 >= REFUSALS_IN_ORDER;
      }
    }
  }

  #busyUntil(): number {
    return this.#state.storage.kv.get<number>(BUSY_KEY) ?? 0;
  }

  #after(seq: number): Row | undefined {
    if (this.#isRetired) return undefined;
    const query = `SELECT ${COLUMNS} FROM to_webhook WHERE seq > ? ORDER BY seq LIMIT 1`;
    return this.#sql.exec<Row>(query, seq).toArray()[0];
  }
}
