import { asText, type JsonObject, measure } from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import type { Transcript, TranscriptMessage } from "../../core/protocol/transcript.ts";
import { type Entry, storedFormOf } from "../../core/runs/entry.ts";
import { type Records, runsOf, shownTo, transcriptOf } from "../../core/runs/transcript.ts";
import { ChunkedTable } from "./chunked-table.ts";
import { type PageSource, readHistory, readPage, type SizedEntry } from "./pages.ts";

/** Consecutive `text` and `chunk` frames, whose `seq`s count up from the first's. */
type TextRow = Omit<Entry, "body"> & { texts: (string | JsonObject)[] };
type Row = Entry | TextRow;

/** A row for each token would cost more than the model does, so text is gathered first. */
const TEXT_ROW = { frames: 256, length: 16_384, ageMs: 1000 };

/** A value takes at least this much of a page, since it takes more than that in memory. */
const BYTES_PER_VALUE = 16;

const FORGOTTEN_KEY = "forgottenSeq";

/** A conversation's entries, by `seq`. A row's position is the last `seq` that it holds. */
export class Log {
  readonly #rows: ChunkedTable<Row>;
  readonly #sql: SqlStorage;
  readonly #kv: SyncKvStorage;
  #lastSeq: number;
  #gathering: { row: TextRow; length: number; since: number } | undefined;

  /** `lostText`: a run was streaming when the object last stopped. */
  constructor({ sql, kv }: DurableObjectStorage, lostText: boolean) {
    this.#sql = sql;
    this.#kv = kv;
    this.#rows = new ChunkedTable(sql, "log");
    // Clients may have seen frames that were never stored, and no `seq` may be used twice.
    const stored = Math.max(this.#rows.lastPosition(), kv.get<number>(FORGOTTEN_KEY) ?? 0);
    this.#lastSeq = stored + (lostText ? TEXT_ROW.frames : 0);
  }

  get lastSeq(): number {
    return this.#lastSeq;
  }

  /** `entry.seq` must be `lastSeq + 1`. */
  append(entry: Entry, now: number): void {
    const { body, ...place } = entry;
    const row = this.#gathering?.row;
    const part = body.type === "text" ? body.text : body.type === "chunk" ? body.chunk : undefined;
    const continues =
      row?.runId === place.runId && row.iteration === place.iteration && row.sent === place.sent;
    if (part === undefined || !continues) this.#storeGathered();
    this.#lastSeq = entry.seq;
    if (part === undefined) {
      this.#rows.insert(entry.seq, storedFormOf(entry));
      return;
    }
    this.#gathering ??= { row: { ...place, texts: [] }, length: 0, since: now };
    const gathering = this.#gathering;
    gathering.row.texts.push(part);
    gathering.length += asText(part).length;
    const isFull =
      gathering.row.texts.length >= TEXT_ROW.frames ||
      gathering.length >= TEXT_ROW.length ||
      now - gathering.since >= TEXT_ROW.ageMs;
    if (isFull) this.#storeGathered();
  }

  forgetThrough(seq: number): void {
    this.#rows.deleteThrough(seq);
    this.#kv.put(FORGOTTEN_KEY, seq);
  }

  *after(seq: number): Generator<Entry> {
    for (const row of this.#rowsAfter(seq)) {
      for (const entry of entriesOf(row)) {
        if (entry.seq > seq) yield entry;
      }
    }
  }

  /** For clients: the latest messages before `before` that fit a page, less what `emit` hides. */
  transcript(records: Records, before = this.#lastSeq + 1): Transcript {
    const { entries, outcomes, earlier } = readPage(this.#source(), before);
    const messages = shownTo([...entries, ...outcomes], records);
    const page = { messages, runs: runsOf(entries, records), seq: before - 1 };
    return earlier === undefined ? page : { ...page, earlier };
  }

  /** For the backend: the latest turns that fit a page, whatever `emit` says. */
  history(records: Records): { messages: TranscriptMessage[]; isTruncated: boolean } {
    const { ranges, isTruncated } = readHistory(this.#source(), this.#lastSeq + 1);
    // A delegate's calls were not this model's, so they are not its history.
    const all = ranges.flatMap((range) => transcriptOf(range, records));
    const messages = all.filter((message) => !("agent" in message));
    return { messages, isTruncated };
  }

  /** About how large `history` is, without reading it. */
  historyBytes(): number {
    return this.#rows.bytes(LIMITS.transcriptPageLength);
  }

  #source(): PageSource {
    return {
      before: (seq) => this.#sizedBefore(seq),
      from: (seq) => this.#sizedFrom(seq),
      messageBefore: (seq) => {
        const { afterSeq } = this.#sql
          .exec<{ afterSeq: number | null }>(
            `SELECT max(run ->> 'afterSeq') AS afterSeq FROM runs
             WHERE run ->> 'kind' = 'relayed' AND run ->> 'resumes' IS NULL AND run ->> 'afterSeq' < ?`,
            seq - 1,
          )
          .one();
        const [first] = afterSeq === null ? [] : this.#sizedFrom(afterSeq + 1);
        return first?.entry.body.type === "message" ? first : undefined;
      },
    };
  }

  *#sizedBefore(seq: number): Generator<SizedEntry> {
    // A row of text is stored under its last `seq`, so a later row may begin before `seq`.
    const [next] = this.#rowsAfter(seq - 1);
    if (seq <= this.#lastSeq && next && "texts" in next && next.seq < seq) {
      yield sized({ ...next, texts: next.texts.slice(0, seq - next.seq) }, 0);
    }
    const gathered = this.#gathering;
    if (gathered && this.#lastSeq < seq) yield sized(gathered.row, gathered.length);
    for (const { value, bytes } of this.#rows.before(seq)) yield sized(value, bytes);
  }

  *#sizedFrom(seq: number): Generator<SizedEntry> {
    for (const { value, bytes } of this.#rows.after(seq - 1)) yield sized(value, bytes);
  }

  *#rowsAfter(seq: number): Generator<Row> {
    for (const { value } of this.#rows.after(seq)) yield value;
    if (this.#gathering) yield this.#gathering.row;
  }

  #storeGathered(): void {
    if (this.#gathering) this.#rows.insert(this.#lastSeq, this.#gathering.row);
    this.#gathering = undefined;
  }
}

/** One entry for a row, with only what the transcript needs. */
function sized(row: Row, bytes: number): SizedEntry {
  if ("texts" in row) {
    const { texts, ...place } = row;
    const text = texts.filter((part) => typeof part === "string").join("");
    const body: Entry["body"] = text === "" ? { type: "chunk", chunk: {} } : { type: "text", text };
    return { entry: { ...place, body }, size: bytes };
  }
  if (row.body.type === "done") {
    const entry: Entry = { ...row, body: { type: "done", text: "" } };
    return { entry, size: JSON.stringify(entry).length };
  }
  return { entry: row, size: Math.max(bytes, BYTES_PER_VALUE * measure(row.body).values) };
}

function entriesOf(row: Row): Entry[] {
  if (!("texts" in row)) return [row];
  const { texts, ...place } = row;
  return texts.map((part, i) => ({
    ...place,
    seq: place.seq + i,
    body: typeof part === "string" ? { type: "text", text: part } : { type: "chunk", chunk: part },
  }));
}
