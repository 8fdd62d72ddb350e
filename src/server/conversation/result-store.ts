import type { KeptCall, ResultStore, ToolResult } from "../../core/facts/results.ts";

/** The calls are also cached, so that a search reads only the results that it tests. */
export class SqlResultStore implements ResultStore {
  readonly #sql: SqlStorage;
  readonly #write: (query: string, ...bindings: SqlStorageValue[]) => void;
  #calls: readonly KeptCall[] | undefined;

  constructor(sql: SqlStorage, write: (query: string, ...bindings: SqlStorageValue[]) => void) {
    this.#sql = sql;
    this.#write = write;
  }

  list(): readonly KeptCall[] {
    this.#calls ??= Array.from(
      this.#sql.exec("SELECT call FROM results ORDER BY position DESC").raw<[string]>(),
      ([json]) => JSON.parse(json),
    );
    return this.#calls;
  }

  read({ position }: KeptCall): ToolResult | undefined {
    const query = "SELECT result FROM results WHERE position = ?";
    const { result } = this.#sql.exec<{ result: string }>(query, position).one();
    return JSON.parse(result) ?? undefined;
  }

  save(call: KeptCall, result: ToolResult | undefined): void {
    this.#calls = [call, ...this.#without(call)].sort((a, b) => b.position - a.position);
    const row = [call.position, JSON.stringify(call), JSON.stringify(result ?? null)];
    this.#write("REPLACE INTO results VALUES (?, ?, ?)", ...row);
  }

  delete(call: KeptCall): void {
    this.#calls = this.#without(call);
    this.#write("DELETE FROM results WHERE position = ?", call.position);
  }

  #without({ position }: KeptCall): KeptCall[] {
    return this.list().filter((it) => it.position !== position);
  }
}
