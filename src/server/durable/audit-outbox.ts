/** The way of an audit event from a Durable Object to D1, directly or through a queue. */
import { sql } from "drizzle-orm";
import { type AuditEvent, withoutInput } from "../../core/audit/event.ts";
import { inBatches } from "../../core/protocol/batches.ts";
import { byteLength, fitsIn } from "../../core/protocol/json.ts";
import { query, TIMEOUT_MS } from "../db/query.ts";
import { auditEvents, nextSeq } from "../db/schema.ts";
import type { Env } from "../settings/settings.ts";
import { BATCH_BYTES, Outbox, type OutboxMessage, outboxSchema } from "./outbox.ts";

const AUDIT_TABLE = "outbox";
export const OUTBOX_SCHEMA = outboxSchema(AUDIT_TABLE);

const EVENT_BYTES = 1_000_000;
/** A queue takes 128,000 bytes in a message, with its own metadata. */
const MESSAGE_BYTES = 120_000;
/** A retry must come within `SHORTEST_WINDOW_MS`, while D1 still has what an earlier try stored. */
const RETRY_SECONDS = { first: 5, longest: 720 };

/** D1 keeps each event once, however often it comes. */
export class AuditOutbox extends Outbox {
  constructor(
    state: DurableObjectState,
    { DB: db, AUDIT_QUEUE: queue }: Pick<Env, "DB" | "AUDIT_QUEUE">,
  ) {
    super(state, {
      table: AUDIT_TABLE,
      gatherMs: 100,
      batchSize: 500,
      longestRetryMs: 30_000,
      deliver: (events) => (queue ? enqueue(queue, db, events) : appendEvents(db, events)),
    });
  }

  /** Call it inside the transaction that stores what the event is about. */
  add(event: AuditEvent): void {
    this.post({ json: serialize(event), atMs: Date.parse(event.at) });
  }
}

/** An event that D1 would refuse for its size would hold up all those behind it for ever. */
function serialize(event: AuditEvent): string {
  const json = JSON.stringify(event);
  return fitsIn(json, EVENT_BYTES) ? json : JSON.stringify(withoutInput(event));
}

const bytesOf = ({ json }: OutboxMessage): number => byteLength(json) + 1;

/** A message is text, with an event on each line. One that is too large for that goes straight to D1. */
async function enqueue(
  queue: Queue<string>,
  db: D1Database,
  events: OutboxMessage[],
): Promise<void> {
  for (const batch of inBatches(events, bytesOf, MESSAGE_BYTES)) {
    const text = batch.map(({ json }) => json).join("\n");
    if (byteLength(text) > MESSAGE_BYTES) await appendEvents(db, batch);
    else await queue.send(text, { contentType: "text" });
  }
}

export async function consumeEvents(db: D1Database, batch: MessageBatch<string>): Promise<void> {
  const messages = batch.messages.toSorted((a, b) => a.timestamp.getTime() - b.timestamp.getTime());
  const events = messages
    .flatMap(({ body }) => body.split("\n"))
    .map((json) => ({ json, atMs: Date.parse(JSON.parse(json).at) }));
  try {
    for (const part of inBatches(events, bytesOf, BATCH_BYTES)) await appendEvents(db, part);
  } catch {
    // Its 100 retries must outlast an outage, so they slow down.
    const { first, longest } = RETRY_SECONDS;
    for (const it of messages)
      it.retry({ delaySeconds: Math.min(first * 2 ** (it.attempts - 1), longest) });
  }
}

/** Adds events in order, in one statement with one JSON parameter. Those already there are skipped. */
export async function appendEvents(db: D1Database, events: OutboxMessage[]): Promise<void> {
  const first = nextSeq(Math.max(...events.map(({ atMs }) => atMs)));
  const batch = `[${events.map(({ json }) => json).join(",")}]`;
  await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm
      .insert(auditEvents)
      // Without a WHERE, SQLite reads the ON of ON CONFLICT as part of a join.
      .select(sql`select ${first} + key, value from json_each(${batch}) where true`)
      .onConflictDoNothing({ target: [auditEvents.tenantId, auditEvents.id] }),
  );
}
