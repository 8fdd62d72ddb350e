import type { ThreadSummary } from "../../core/protocol/transcript.ts";
import { type Page, type PageRequest, pageOf } from "../db/query.ts";

export const DIRECTORY_SCHEMA = `
  CREATE TABLE conversations (
    principal_id TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (principal_id, id)
  ) WITHOUT ROWID;`;

export const KEY_COLUMN_SCHEMA = `
  ALTER TABLE conversations ADD COLUMN key_id TEXT;
  CREATE INDEX conversations_by_key ON conversations (key_id) WHERE key_id IS NOT NULL;`;

/** `position` is the time of the last use in microseconds, and differs between one principal's threads. */
export const LAST_USE_SCHEMA = `
  ALTER TABLE conversations ADD COLUMN agent TEXT;
  ALTER TABLE conversations ADD COLUMN thread_id TEXT;
  ALTER TABLE conversations ADD COLUMN title TEXT;
  ALTER TABLE conversations ADD COLUMN position INTEGER;
  CREATE INDEX conversations_by_use ON conversations (principal_id, agent, position)
    WHERE position IS NOT NULL;`;

interface Use {
  agent: string;
  threadId: string;
  title?: string;
  at: number;
}

export interface Listing {
  tenantId: string;
  principalId: string;
  /** Set if the conversation is a program's. */
  keyId?: string;
  conversationId: string;
  exists: boolean;
  use?: Use;
}

/** Which conversations each principal has. Their names are hashes, so erasure could not find them otherwise. */
export class ConversationDirectory {
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  file({ principalId, keyId, conversationId, exists, use }: Listing): void {
    const row = [principalId, conversationId];
    if (!exists) {
      this.#sql.exec("DELETE FROM conversations WHERE principal_id = ? AND id = ?", ...row);
    } else if (use) {
      this.#sql.exec(
        `UPDATE conversations SET agent = ?3, thread_id = ?4, title = coalesce(title, ?5), position = (
           SELECT coalesce(max(position) + 1, ?6) FROM conversations
           WHERE principal_id = ?1 AND agent = ?3 AND position BETWEEN ?6 AND ?6 + 999)
         WHERE principal_id = ?1 AND id = ?2`,
        ...[...row, use.agent, use.threadId, use.title ?? null, use.at * 1000],
      );
    } else {
      const insert =
        "INSERT OR IGNORE INTO conversations (principal_id, id, key_id) VALUES (?, ?, ?)";
      this.#sql.exec(insert, ...row, keyId ?? null);
    }
  }

  /** Newest first. */
  threadsOf(
    principalId: string,
    agent: string,
    { after, limit }: PageRequest,
  ): Page<ThreadSummary> {
    const rows = this.#sql.exec<{ threadId: string; title: string | null; version: number }>(
      `SELECT thread_id AS threadId, title, position AS version FROM conversations
       WHERE principal_id = ? AND agent = ? AND position < ? ORDER BY position DESC LIMIT ?`,
      ...[principalId, agent, after ?? Number.MAX_SAFE_INTEGER, limit + 1],
    );
    const { items, next } = pageOf(rows.toArray(), limit);
    const threads = items.map(({ version, ...thread }) => ({
      ...thread,
      updatedAt: new Date(version / 1000).toISOString(),
    }));
    return { items: threads, next };
  }

  *conversationsOfKey(keyId: string): Generator<string> {
    const query = "SELECT id FROM conversations WHERE key_id = ?";
    for (const { id } of this.#sql.exec<{ id: string }>(query, keyId)) yield id;
  }

  conversationsOf(principalId: string, limit: number): string[] {
    const query = "SELECT id FROM conversations WHERE principal_id = ? LIMIT ?";
    return this.#sql
      .exec<{ id: string }>(query, principalId, limit)
      .toArray()
      .map(({ id }) => id);
  }
}
