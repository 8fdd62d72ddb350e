export const SINGLE_USE_SCHEMA = `
  CREATE TABLE single_use (
    name TEXT PRIMARY KEY, expires INTEGER NOT NULL, tries INTEGER NOT NULL, secret TEXT NOT NULL
  ) WITHOUT ROWID;
  CREATE INDEX single_use_by_expiry ON single_use (expires);`;

const MOST_TRIES = 5;

/** Things that may happen once: a signed request, and the redeeming of a code. */
export class SingleUse {
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  /** False if this name has been spent, and that has not expired. */
  spend(name: string, expires: number, now: number): boolean {
    this.#sql.exec("DELETE FROM single_use WHERE expires <= ?", now);
    const query = "INSERT OR IGNORE INTO single_use VALUES (?, ?, 0, '') RETURNING name";
    return this.#sql.exec(query, name, expires).toArray().length > 0;
  }

  /** It replaces any earlier code of this name. */
  issue(name: string, code: string, value: string, expires: number): void {
    const secret = JSON.stringify({ code, value });
    this.#sql.exec("REPLACE INTO single_use VALUES (?, ?, 0, ?)", name, expires, secret);
  }

  /** The value that was issued with this code. A few wrong codes void the right one. */
  redeem(name: string, code: string, now: number): string | undefined {
    const query = `UPDATE single_use SET tries = tries + 1
      WHERE name = ? AND expires > ? AND tries < ? RETURNING secret`;
    const [row] = this.#sql.exec<{ secret: string }>(query, name, now, MOST_TRIES).toArray();
    const issued: { code: string; value: string } | undefined = row && JSON.parse(row.secret);
    if (issued?.code !== code) return undefined;
    this.#sql.exec("DELETE FROM single_use WHERE name = ?", name);
    return issued.value;
  }
}
