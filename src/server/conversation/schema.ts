import { OUTBOX_SCHEMA, outboxSchema } from "../durable/outbox.ts";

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
];
