/** Chooses the parts of the log that a page of the transcript and a backend's history are made of. */
import { formatBytes, LIMITS } from "../../core/protocol/limits.ts";
import type { Entry } from "../../core/runs/entry.ts";

/** An entry, and how much of a page it takes. */
export interface SizedEntry {
  entry: Entry;
  size: number;
}

export interface PageSource {
  /** Newest first. */
  before(seq: number): Iterable<SizedEntry>;
  from(seq: number): Iterable<SizedEntry>;
  /** The last user's message before `seq`. */
  messageBefore(seq: number): SizedEntry | undefined;
}

export interface TranscriptPage {
  entries: Entry[];
  /** Later entries, which say how the page's calls ended. */
  outcomes: Entry[];
  earlier?: number;
}

const PAGE = LIMITS.transcriptPageLength;
const OMITTED = `[Part of this turn is left out, since the history is past the limit of ${formatBytes(PAGE)}. Tools may have run in that part.]\n\n`;

/** The latest entries before `before` that fit a page. A call's result is on the call's page. */
export function readPage(source: PageSource, before: number): TranscriptPage {
  const { taken, isAll } = take(source.before(before), PAGE);
  // A page starts at a user's message, unless it has none.
  const page = isAll ? taken : taken.slice(0, taken.findLastIndex(isMessage) + 1 || undefined);
  const length = page.length;
  const outcomes = addOutcomes(page, source.from(before));
  const entries = oldestFirst(page);
  const isWhole = isAll && page.length === length;
  return { entries, outcomes, earlier: isWhole ? undefined : entries[0]?.seq };
}

/** Finds how the calls of `page` (newest first) ended, and drops its oldest entries to make room. */
function addOutcomes(page: SizedEntry[], later: Iterable<SizedEntry>): Entry[] {
  const open = new OpenCalls();
  for (const entry of oldestFirst(page)) open.follow(entry, true);
  if (open.size === 0) return [];

  const found = new Map<number | undefined, SizedEntry[]>();
  let used = sizeOf(page);
  let readAfterEnd = 0;
  for (const next of later) {
    // A result may be reported just after its run has ended. That is looked for one page further.
    if (open.haveEnded) readAfterEnd += next.size;
    if (open.size === 0 || readAfterEnd > PAGE) break;
    if (!open.follow(next.entry, false)) continue;
    found.set(next.entry.callSeq, [...(found.get(next.entry.callSeq) ?? []), next]);
    used += next.size;
    while (used > PAGE && page.length > 1) {
      for (const { entry, size } of page.splice(-1)) {
        used -= size + sizeOf(found.get(entry.seq) ?? []);
        found.delete(entry.seq);
        open.forget(entry.seq);
      }
    }
  }
  return [...found.values()].flat().map(({ entry }) => entry);
}

/** The calls that have no result yet, by the `seq` of their `tool_call`. */
class OpenCalls {
  readonly #calls = new Map<number | undefined, { runId: string; isUnreported?: true }>();
  #unreported = 0;

  get size(): number {
    return this.#calls.size;
  }

  get haveEnded(): boolean {
    return this.#unreported === this.#calls.size;
  }

  /** True if the entry says something about an open call. */
  follow({ body, seq, runId, callSeq }: Entry, takesNewCalls: boolean): boolean {
    if (body.type === "tool_call" && takesNewCalls) this.#calls.set(seq, { runId });
    if (body.type === "done" || body.type === "error") {
      const ended = [...this.#calls].filter(([, it]) => it.runId === runId && !it.isUnreported);
      for (const [key] of ended) this.forget(key);
      return ended.length > 0;
    }
    const call = this.#calls.get(callSeq);
    if (!call) return false;
    if (body.type === "tool_result" || body.type === "outcome") this.forget(callSeq);
    if (body.type === "unreported" && !call.isUnreported) {
      call.isUnreported = true;
      this.#unreported += 1;
    }
    return true;
  }

  forget(callSeq: number | undefined): void {
    if (this.#calls.get(callSeq)?.isUnreported) this.#unreported -= 1;
    this.#calls.delete(callSeq);
  }
}

/**
 * The latest turns that fit a page, as ranges with no gap in them. A turn of over half a page that
 * does not fit is cut to its user's message and its end, so that it cannot push out all the others.
 */
export function readHistory(
  source: PageSource,
  end: number,
): { ranges: Entry[][]; isTruncated: boolean } {
  const ranges: Entry[][] = [];
  let room = PAGE;
  for (let before = end; ; ) {
    const { taken, isAll } = take(source.before(before), room);
    if (isAll) return { ranges: [oldestFirst(taken), ...ranges], isTruncated: before !== end };

    const turns = taken.splice(0, taken.findLastIndex(isMessage) + 1);
    room -= sizeOf(turns);
    const message = source.messageBefore(turns.at(-1)?.entry.seq ?? before);
    if (room < PAGE / 2 || !message || message.size >= room) {
      return { ranges: [oldestFirst(turns), ...ranges], isTruncated: true };
    }
    const { taken: ending } = take(taken, (room - message.size) / 2);
    const notice: Entry = { ...message.entry, body: { type: "text", text: OMITTED } };
    ranges.unshift([message.entry, notice, ...oldestFirst([...turns, ...ending])]);
    room -= message.size + sizeOf(ending);
    before = message.entry.seq;
  }
}

/** As many as fit. An empty page takes an entry of any size, or none could get past it. */
function take(all: Iterable<SizedEntry>, room: number): { taken: SizedEntry[]; isAll: boolean } {
  const taken: SizedEntry[] = [];
  let used = 0;
  for (const next of all) {
    const startsPage = taken.length === 0 && room === PAGE;
    used += next.size;
    if (used > room && !startsPage) return { taken, isAll: false };
    taken.push(next);
  }
  return { taken, isAll: true };
}

function isMessage({ entry }: SizedEntry): boolean {
  return entry.body.type === "message";
}

function sizeOf(entries: SizedEntry[]): number {
  return entries.reduce((sum, { size }) => sum + size, 0);
}

function oldestFirst(entries: SizedEntry[]): Entry[] {
  return entries.map(({ entry }) => entry).reverse();
}
