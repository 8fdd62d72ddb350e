import { LIMITS } from "../../core/protocol/limits.ts";

export const THREADS_SCHEMA = `
  CREATE TABLE thread_keys (
    seq INTEGER PRIMARY KEY, key TEXT NOT NULL, thread_id TEXT NOT NULL, taken INTEGER NOT NULL DEFAULT 0
  );
  CREATE INDEX thread_keys_by_key ON thread_keys (key, taken, seq DESC);`;

/** Which thread each reply of the model proxy was given in, for programs that name none. */
export class ThreadIndex {
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  add(threadId: string, keys: string[]): void {
    const rows = "SELECT value, ? FROM json_each(?)";
    this.#sql.exec(
      `INSERT INTO thread_keys (key, thread_id) ${rows}`,
      threadId,
      JSON.stringify(keys),
    );
    const newest = "SELECT max(seq) FROM thread_keys";
    this.#sql.exec(`DELETE FROM thread_keys WHERE seq <= (${newest}) - ?`, LIMITS.threadKeys);
  }

  /**
   * The thread of the first key that has one. Two programs may have been given the very same reply to
   * the same prompt. Nothing tells them apart, so each that goes on takes another of their threads.
   */
  find(keys: string[]): string | undefined {
    const query =
      "SELECT seq, thread_id, taken FROM thread_keys WHERE key = ? ORDER BY taken, seq DESC LIMIT 2";
    for (const key of keys) {
      const [first, second] = this.#sql
        .exec<{ seq: number; thread_id: string; taken: number }>(query, key)
        .toArray();
      if (!first) continue;
      if (second && !first.taken) {
        this.#sql.exec("UPDATE thread_keys SET taken = 1 WHERE seq = ?", first.seq);
      }
      return first.thread_id;
    }
    return undefined;
  }
}
