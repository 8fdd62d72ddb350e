import type {
  AwaitedReply,
  Exchange,
  ExchangeStore,
  WaitingExchange,
} from "../../core/model-proxy/exchanges.ts";
import type { RecalledReply, StoredReply } from "../../core/model-proxy/stored-reply.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { formatBytes, LIMITS } from "../../core/protocol/limits.ts";
import { toChunks } from "../../core/protocol/text.ts";
import { decodeRecord, encodeRecord } from "./schema.ts";

const TOOL_LIST_KEY = "modelTools";
const WAITING_KEY = "modelWaiting";

type Chunk = { seq: number; text: string; awaited: string | null };

/** The model proxy's part of a conversation's storage. Replies are pruned with their runs. */
export class SqlExchangeStore implements ExchangeStore {
  readonly #storage: DurableObjectStorage;
  #toolList: ReadonlyMap<string, boolean> | undefined;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
  }

  toolList(): ReadonlyMap<string, boolean> {
    this.#toolList ??= new Map(this.#storage.kv.get<[string, boolean][]>(TOOL_LIST_KEY));
    return this.#toolList;
  }

  saveToolList(list: ReadonlyMap<string, boolean>): void {
    this.#storage.kv.put(TOOL_LIST_KEY, [...list]);
    this.#toolList = list;
  }

  waiting(): WaitingExchange[] {
    return this.#storage.kv.get(WAITING_KEY) ?? [];
  }

  saveWaiting(exchanges: WaitingExchange[]): void {
    this.#storage.kv.put(WAITING_KEY, exchanges);
  }

  saveReply({ runId, ownsRun }: Exchange, reply: StoredReply): void {
    const { sql } = this.#storage;
    const next = "SELECT coalesce(max(seq), 0) + 1 AS seq FROM model_replies";
    const { seq } = sql.exec<{ seq: number }>(next).one();
    const attempts = reply.calls.map(({ attempt }) => attempt);
    const awaited: AwaitedReply = { runId, ownsRun, attempts };
    for (const [piece, text] of toChunks(encodeRecord(reply)).entries()) {
      const due = piece === 0 && attempts.length > 0 ? JSON.stringify(awaited) : null;
      sql.exec("INSERT INTO model_replies VALUES (?, ?, ?, ?, ?)", seq, piece, text, runId, due);
    }
    const rows = "SELECT value, ? FROM json_each(?)";
    sql.exec(`INSERT OR IGNORE INTO model_reply_keys ${rows}`, seq, JSON.stringify(reply.keys));
  }

  findAwaited(seq: number): AwaitedReply | undefined {
    const query = "SELECT awaited FROM model_replies WHERE seq = ? AND awaited IS NOT NULL";
    const [row] = this.#storage.sql.exec<{ awaited: string }>(query, seq).toArray();
    return row && JSON.parse(row.awaited);
  }

  markAnswered(seq: number): void {
    this.#storage.sql.exec(
      "UPDATE model_replies SET awaited = NULL WHERE seq = ? AND piece = 0",
      seq,
    );
  }

  /** The replies that have one of the keys, newest first. */
  findReplies(keys: string[]): RecalledReply[] {
    if (keys.length === 0) return [];
    const query = `SELECT seq, text, awaited FROM model_replies WHERE seq IN (
        SELECT seq FROM json_each(?) AS wanted CROSS JOIN model_reply_keys AS known ON known.key = wanted.value
      ) ORDER BY seq, piece`;
    const found = new Map<number, Chunk>();
    let length = 0;
    for (const chunk of this.#storage.sql.exec<Chunk>(query, JSON.stringify(keys))) {
      length += chunk.text.length;
      if (length > LIMITS.replyLength) {
        const message = `what the gateway has stored of this history is past the limit of ${formatBytes(LIMITS.replyLength)}; shorten the history`;
        throw new CountersignError("too_large", message);
      }
      const first = found.get(chunk.seq);
      if (first) first.text += chunk.text;
      else found.set(chunk.seq, chunk);
    }
    return Array.from(found.values(), ({ seq, text, awaited }) => ({
      ...decodeRecord<StoredReply>(text),
      seq,
      isAwaited: awaited !== null,
    })).reverse();
  }
}
