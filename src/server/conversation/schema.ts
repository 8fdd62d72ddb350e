import type { Call } from "../../core/approvals/call.ts";
import { OUTBOX_SCHEMA } from "../durable/audit-outbox.ts";
import { outboxSchema } from "../durable/outbox.ts";

/** The object's migrations, in order. A released step is never edited. */
export const SCHEMA: readonly string[] = [
  `CREATE TABLE runs (id TEXT PRIMARY KEY, open INTEGER NOT NULL, run TEXT NOT NULL) WITHOUT ROWID;
   CREATE INDEX open_runs ON runs (id) WHERE open;

   CREATE TABLE calls (
     run_id TEXT NOT NULL, key TEXT NOT NULL, generation INTEGER NOT NULL,
     open INTEGER NOT NULL, call TEXT NOT NULL,
     PRIMARY KEY (run_id, key, generation)
   ) WITHOUT ROWID;
   CREATE INDEX open_calls ON calls (run_id) WHERE open;

   CREATE TABLE attempts (
     run_id TEXT NOT NULL, id TEXT NOT NULL, attempt TEXT NOT NULL, PRIMARY KEY (run_id, id)
   ) WITHOUT ROWID;
   CREATE TABLE questions (id TEXT PRIMARY KEY, call_ref TEXT NOT NULL) WITHOUT ROWID;

   CREATE TABLE log (
     position INTEGER NOT NULL, piece INTEGER NOT NULL, text TEXT NOT NULL,
     PRIMARY KEY (position, piece)
   ) WITHOUT ROWID;
   CREATE TABLE queue (
     position INTEGER NOT NULL, piece INTEGER NOT NULL, text TEXT NOT NULL,
     PRIMARY KEY (position, piece)
   ) WITHOUT ROWID;

   CREATE TABLE receipts (id TEXT PRIMARY KEY, at INTEGER NOT NULL, receipt TEXT NOT NULL) WITHOUT ROWID;
   CREATE TABLE sockets (id TEXT PRIMARY KEY, caller TEXT NOT NULL) WITHOUT ROWID;
   CREATE TABLE grants (id TEXT PRIMARY KEY, grant TEXT NOT NULL) WITHOUT ROWID;
   ${OUTBOX_SCHEMA} ${outboxSchema("to_tenant")} ${outboxSchema("to_webhook")}`,

  `CREATE TABLE call_index (
     key TEXT NOT NULL, call_seq INTEGER NOT NULL, call_ref TEXT NOT NULL, PRIMARY KEY (key, call_seq)
   ) WITHOUT ROWID;
   CREATE INDEX runs_awaiting_results ON runs (run ->> 'resultsDueAt')
     WHERE run ->> 'resultsDueAt' IS NOT NULL;`,

  `ALTER TABLE to_webhook ADD COLUMN refusals INTEGER NOT NULL DEFAULT 0;
   ALTER TABLE to_webhook ADD COLUMN due_ms INTEGER NOT NULL DEFAULT 0;`,

  `CREATE TABLE model_replies (
     seq INTEGER NOT NULL, piece INTEGER NOT NULL, text TEXT NOT NULL, run_id TEXT NOT NULL, awaited TEXT,
     PRIMARY KEY (seq, piece)
   ) WITHOUT ROWID;
   CREATE TABLE model_reply_keys (key TEXT NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY (key, seq)) WITHOUT ROWID;`,

  "CREATE TABLE results (position INTEGER PRIMARY KEY, call TEXT NOT NULL, result TEXT NOT NULL);",
];

/** Release 0.1.0 wrote no version. Its records are version 1. */
const FORMAT_VERSION = 2;

type CallV1 = Omit<Call, "state" | "callId"> & {
  state: { is: string; question?: object };
  questionSeq?: number;
  mcpRequest?: string;
};

export function encodeRecord(record: object): string {
  return JSON.stringify({ ...record, formatVersion: FORMAT_VERSION });
}

/** `upgrade` brings a record of version 1 up to date. It is stored anew when it next changes. */
export function decodeRecord<T>(json: string, upgrade?: (old: never) => T): T {
  const { formatVersion = 1, ...record } = JSON.parse(json);
  if (formatVersion > FORMAT_VERSION) {
    throw new Error(`a record has format ${formatVersion}, which this release cannot read`);
  }
  return formatVersion === 1 && upgrade ? upgrade(record as never) : record;
}

export function upgradeCall({ state, questionSeq, mcpRequest, ...call }: CallV1): Call {
  const { question: request, is, ...rest } = state;
  return {
    ...call,
    callId: `call_${call.runId}_${call.callSeq ?? 0}`,
    requestSeq: questionSeq,
    proxyKey: mcpRequest,
    state: { ...rest, is: is === "parked" ? "pending" : is, request } as Call["state"],
  };
}
