import type { AuditSubject } from "../../core/audit/event.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import type { UnknownCall } from "../../core/protocol/outcomes.ts";
import type { OutcomeEntry } from "../../core/runs/inbox.ts";
import type { Page, PageRequest } from "../db/query.ts";

export const UNKNOWN_CALLS_SCHEMA = `
  CREATE TABLE unknown_calls (
    position INTEGER PRIMARY KEY AUTOINCREMENT, call_id TEXT NOT NULL UNIQUE,
    since INTEGER NOT NULL, subject TEXT NOT NULL
  );`;

const PAGE_BYTES = 4_000_000;

type Row = { position: number; callId: string; since: number; subject: string };

/** A tenant's calls whose outcome is unknown. They stay listed after their conversation is gone. */
export class UnknownCalls {
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  file({ callId, unknown }: Pick<OutcomeEntry, "callId" | "unknown">): void {
    if (!unknown) {
      this.#sql.exec("DELETE FROM unknown_calls WHERE call_id = ?", callId);
      return;
    }
    this.#sql.exec(
      "INSERT OR IGNORE INTO unknown_calls (call_id, since, subject) VALUES (?, ?, ?)",
      ...[callId, unknown.since, JSON.stringify(unknown.subject)],
    );
  }

  /** Past the limit the oldest leave the list. Their audit events remain. */
  prune(): void {
    this.#sql.exec(
      `DELETE FROM unknown_calls WHERE position <=
         (SELECT position FROM unknown_calls ORDER BY position DESC LIMIT 1 OFFSET ?)`,
      LIMITS.unknownCalls,
    );
  }

  subjectOf(callId: string): AuditSubject {
    const query = "SELECT subject FROM unknown_calls WHERE call_id = ?";
    const [row] = this.#sql.exec<Pick<Row, "subject">>(query, callId).toArray();
    if (row) return JSON.parse(row.subject);
    const message = "no call with an unknown outcome has this callId; it may be settled already";
    throw new CountersignError("not_found", message);
  }

  /** Oldest first. */
  page({ after = 0, limit }: PageRequest): Page<UnknownCall> {
    const query = `SELECT position, call_id AS callId, since, subject FROM unknown_calls
      WHERE position > ? ORDER BY position`;
    const items: UnknownCall[] = [];
    let [last, bytes] = [after, 0];
    for (const row of this.#sql.exec<Row>(query, after)) {
      if (items.length === limit || bytes > PAGE_BYTES) return { items, next: last };
      items.push(toUnknownCall(row));
      last = row.position;
      bytes += row.subject.length;
    }
    return { items, next: undefined };
  }
}

function toUnknownCall({ callId, since, subject }: Row): UnknownCall {
  const { who, resource, agent = "", ...rest }: AuditSubject = JSON.parse(subject);
  const { conversationId, runId, toolCallId, authorizationId, input } = rest;
  return {
    ...{ callId, tool: resource.id ?? "", agent, principalId: who.principalId },
    ...{ conversationId, runId, toolCallId, authorizationId, input },
    since: new Date(since).toISOString(),
  };
}
