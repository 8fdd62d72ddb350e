import type { AuditEvent } from "../../core/audit/event.ts";
import { byteLength, type JsonObject } from "../../core/protocol/json.ts";
import { prefixOf } from "../../core/protocol/text.ts";
import { Outbox, outboxSchema } from "../durable/outbox.ts";
import { appendEvents } from "./append.ts";

const TABLE = "outbox";
export const OUTBOX_SCHEMA = outboxSchema(TABLE);

const EVENT_BYTES = 1_000_000;

/** Carries a Durable Object's audit events to D1, which keeps each once however often it comes. */
export class AuditOutbox extends Outbox {
  constructor(state: DurableObjectState, db: D1Database) {
    super(state, {
      table: TABLE,
      gatherMs: 100,
      batchSize: 500,
      longestRetryMs: 30_000,
      deliver: (events) => appendEvents(db, events),
    });
  }

  /** Call it inside the transaction that stores what the event is about. */
  add(event: AuditEvent): void {
    this.post({ json: serialize(event), atMs: Date.parse(event.at) });
  }
}

const INPUT_LEFT_OUT: JsonObject = { "*": "left out: too large to record" };

/** An event that D1 would refuse for its size would hold up all those behind it for ever. */
function serialize(event: AuditEvent): string {
  const json = JSON.stringify(event);
  if (json.length * 3 <= EVENT_BYTES || byteLength(json) <= EVENT_BYTES) return json;
  const { reason, input } = event;
  return JSON.stringify({
    ...event,
    reason: reason && prefixOf(reason, 10_000),
    input: input && INPUT_LEFT_OUT,
  });
}
