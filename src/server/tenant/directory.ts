export const DIRECTORY_SCHEMA = `
  CREATE TABLE conversations (
    principal_id TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (principal_id, id)
  ) WITHOUT ROWID;`;

export interface Listing {
  tenantId: string;
  principalId: string;
  conversationId: string;
  exists: boolean;
}

/** Which conversations each principal has. Their names are hashes, so erasure could not find them otherwise. */
export class Directory {
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  file({ principalId, conversationId, exists }: Listing): void {
    const query = exists
      ? "INSERT OR IGNORE INTO conversations VALUES (?, ?)"
      : "DELETE FROM conversations WHERE principal_id = ? AND id = ?";
    this.#sql.exec(query, principalId, conversationId);
  }

  conversationsOf(principalId: string, limit: number): string[] {
    const query = "SELECT id FROM conversations WHERE principal_id = ? LIMIT ?";
    return this.#sql
      .exec<{ id: string }>(query, principalId, limit)
      .toArray()
      .map(({ id }) => id);
  }
}
