import { toChunks } from "../../core/protocol/text.ts";

interface Positioned<T> {
  position: number;
  value: T;
  bytes: number;
}

type Chunk = { position: number; text: string; bytes: number };

/** An ordered table of JSON values, each of which may outgrow a row. */
export class ChunkedTable<T> {
  readonly #sql: SqlStorage;
  readonly #name: string;

  constructor(sql: SqlStorage, name: "log" | "queue") {
    this.#sql = sql;
    this.#name = name;
  }

  insert(position: number, value: T): void {
    for (const [index, text] of toChunks(JSON.stringify(value)).entries()) {
      this.#sql.exec(`INSERT INTO ${this.#name} VALUES (?, ?, ?)`, position, index, text);
    }
  }

  deleteThrough(position: number): void {
    this.#sql.exec(`DELETE FROM ${this.#name} WHERE position <= ?`, position);
  }

  count(): number {
    return this.#number(`SELECT count(*) AS n FROM ${this.#name} WHERE piece = 0`);
  }

  lastPosition(): number {
    return this.#number(`SELECT coalesce(max(position), 0) AS n FROM ${this.#name}`);
  }

  after(position: number): Generator<Positioned<T>> {
    return this.#read("position > ? ORDER BY position, piece", position, (chunks) => chunks);
  }

  /** Newest first. */
  before(position: number): Generator<Positioned<T>> {
    const range = "position < ? ORDER BY position DESC, piece DESC";
    return this.#read(range, position, (chunks) => chunks.reverse());
  }

  /** The size of all values, or `most` if that is less. */
  bytes(most: number): number {
    const query = `SELECT octet_length(text) FROM ${this.#name}`;
    let total = 0;
    for (const [bytes] of this.#sql.exec(query).raw<[number]>()) {
      total += bytes;
      if (total >= most) return most;
    }
    return total;
  }

  *#read(
    range: string,
    bound: number,
    inOrder: (chunks: Chunk[]) => Chunk[],
  ): Generator<Positioned<T>> {
    const query = `SELECT position, text, octet_length(text) AS bytes FROM ${this.#name} WHERE ${range}`;
    const chunks: Chunk[] = [];
    for (const chunk of this.#sql.exec<Chunk>(query, bound)) {
      if (chunks[0] && chunks[0].position !== chunk.position) yield join(inOrder(chunks.splice(0)));
      chunks.push(chunk);
    }
    if (chunks[0]) yield join(inOrder(chunks.splice(0)));
  }

  #number(query: string): number {
    return this.#sql.exec<{ n: number }>(query).one().n;
  }
}

function join<T>(chunks: Chunk[]): Positioned<T> {
  return {
    position: chunks[0]?.position ?? 0,
    value: JSON.parse(chunks.map(({ text }) => text).join("")),
    bytes: chunks.reduce((sum, { bytes }) => sum + bytes, 0),
  };
}
