export const DIRECTORY_SCHEMA = `
  CREATE TABLE conversations (
    principal_id TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (principal_id, id)
  ) WITHOUT ROWID;`;

export const KEY_COLUMN_SCHEMA = `
  ALTER TABLE conversations ADD COLUMN key_id TEXT;
  CREATE INDEX conversations_by_key ON conversations (key_id) WHERE key_id IS NOT NULL;`;

export interface Listing {
  tenantId: string;
  principalId: string;
  /** Set if the conversation is a program's. */
  keyId?: string;
  conversationId: string;
  exists: boolean;
}

/** Which conversations each principal has. Their names are hashes, so erasure could not find them otherwise. */
export class ConversationDirectory {
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  file({ principalId, keyId, conversationId, exists }: Listing): void {
    const row = [principalId, conversationId];
    if (exists)
      this.#sql.exec("INSERT OR IGNORE INTO conversations VALUES (?, ?, ?)", ...row, keyId ?? null);
    else this.#sql.exec("DELETE FROM conversations WHERE principal_id = ? AND id = ?", ...row);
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
