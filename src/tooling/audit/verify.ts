/** Checks a tenant's events against their signed statements. It reads both as streams. */

import {
  type Checkpoint,
  extend,
  firstHead,
  type Statement,
  TAG_LENGTH,
  tagOf,
} from "../../core/audit/chain.ts";
import { sha256 } from "../../core/protocol/text.ts";

const MOST_PROBLEMS = 20;
/** How many added events are looked past, for the end of a checkpoint's events. */
const MOST_ADDED = 1000;

export interface Line {
  text: string;
  /** Such as `events-000001.ndjson:12`. */
  where: string;
}

export interface LogSource {
  statements: AsyncIterable<Line>;
  events: AsyncIterable<Line>;
  /** The statement in a JWS, or why it is not to be believed. */
  open(jws: string): Promise<Statement | string>;
  tenant?: string;
  /** From an earlier export. The chain must pass through it. */
  kept?: Pick<Checkpoint, "tenant" | "size" | "head">;
}

export interface LogProblem {
  where: string;
  message: string;
}

export interface Verification {
  tenant?: string;
  /** The events that were checked, and those before them that retention deleted. */
  events: number;
  pruned: number;
  prunedBefore?: string;
  head?: string;
  /** When the last checkpoint was signed, and when the log was read. */
  sealedAt?: string;
  readAt?: string;
  problems: LogProblem[];
}

interface HashedLine extends Line {
  hash: Uint8Array;
  tag: string;
}

type Opened = Statement & { where: string };

/** Nothing after a statement that is at fault can be checked. */
class BrokenChain extends Error {
  readonly where: string;

  constructor(where: string, message: string) {
    super(message);
    this.where = where;
  }
}

export async function verifyLog(source: LogSource): Promise<Verification> {
  const verifier = new Verifier(source);
  try {
    await verifier.run();
  } catch (error) {
    if (!(error instanceof BrokenChain)) throw error;
    verifier.result.problems.push({ where: error.where, message: error.message });
  } finally {
    await verifier.close();
  }
  return verifier.result;
}

class Verifier {
  readonly result: Verification;
  readonly #source: LogSource;
  readonly #statements: AsyncIterator<Line>;
  readonly #events: AsyncIterator<Line>;
  /** Read, and not yet matched with a checkpoint. */
  readonly #ahead: HashedLine[] = [];
  #lastStatement = "the statements";
  #size = 0;
  #head = "";

  constructor(source: LogSource) {
    this.#source = source;
    this.#statements = source.statements[Symbol.asyncIterator]();
    this.#events = source.events[Symbol.asyncIterator]();
    this.result = { tenant: source.tenant, events: 0, pruned: 0, problems: [] };
  }

  async run(): Promise<void> {
    let statement = await this.#nextStatement();
    this.#head = await firstHead(statement.tenant);
    if (statement.type === "pruned") {
      await this.#skipPruned(statement);
      statement = await this.#nextStatement();
    }
    this.#compareKept([this.#head], statement.where);
    while (statement.type === "checkpoint") {
      const checkpoint = statement;
      const tags = tagsOf(checkpoint);
      this.#requireLink(checkpoint.previous, checkpoint.size - tags.length, checkpoint.where);
      statement = await this.#nextStatement();
      await this.#checkEvents(checkpoint, tags, statement);
      if (this.result.problems.length >= MOST_PROBLEMS) return;
    }
    await this.#finish(statement);
  }

  async close(): Promise<void> {
    await Promise.all([this.#statements.return?.(), this.#events.return?.()]);
  }

  async #nextStatement(): Promise<Opened> {
    const { done, value } = await this.#statements.next();
    if (done)
      throw new BrokenChain(
        this.#lastStatement,
        "the end statement is missing, so this is cut short",
      );
    this.#lastStatement = value.where;
    return this.#open(value);
  }

  async #open({ text, where }: Line): Promise<Opened> {
    const statement = await this.#source.open(text);
    if (typeof statement === "string") throw new BrokenChain(where, statement);
    this.result.tenant ??= statement.tenant;
    if (statement.tenant === this.result.tenant) return { ...statement, where };
    throw new BrokenChain(
      where,
      `this is about the tenant "${statement.tenant}", not "${this.result.tenant}"`,
    );
  }

  async #skipPruned({
    checkpoint,
    before,
    where,
  }: Extract<Opened, { type: "pruned" }>): Promise<void> {
    const last = await this.#open({ text: checkpoint, where });
    if (last.type !== "checkpoint" || Date.parse(last.newest) >= Date.parse(before)) {
      throw new BrokenChain(where, `events were pruned that were not from before ${before}`);
    }
    this.#size = last.size;
    this.#head = last.head;
    Object.assign(this.result, { pruned: last.size, prunedBefore: before, sealedAt: last.at });
  }

  #requireLink(head: string, size: number, where: string): void {
    if (head === this.#head && size === this.#size) return;
    const message =
      size > this.#size
        ? `the checkpoints of events ${this.#size + 1} to ${size} are missing before this`
        : `this does not continue the chain, which has ${this.#size} events here`;
    throw new BrokenChain(where, message);
  }

  async #checkEvents(
    checkpoint: Checkpoint & Opened,
    tags: string[],
    next: Statement,
  ): Promise<void> {
    const lines = await this.#peek(tags.length);
    const heads = await extend(
      this.#head,
      lines.map(({ hash }) => hash),
    );
    if (heads.at(-1) === checkpoint.head) {
      this.#ahead.splice(0, tags.length);
      this.#compareKept([this.#head, ...heads], checkpoint.where);
    } else {
      await this.#locate(checkpoint, tags, next.type === "checkpoint" ? tagsOf(next) : []);
    }
    this.#size = checkpoint.size;
    this.#head = checkpoint.head;
    this.result.events += tags.length;
    this.result.sealedAt = checkpoint.at;
  }

  /** Says what is wrong with a checkpoint's events, and moves on to the next one's. */
  async #locate({ where }: Opened, tags: string[], nextTags: string[]): Promise<void> {
    const [own, following] = [new Set(tags), new Set(nextTags)];
    const lines = await this.#peek(tags.length + MOST_ADDED);
    const lastOwn = lines.findLastIndex(({ tag }) => own.has(tag) && !following.has(tag));
    const end = lines.findIndex(({ tag }, at) => at > lastOwn && following.has(tag));
    const found = this.#ahead.splice(0, end < 0 ? lines.length : end);
    const problems = [...differences(tags, found, this.#size, this.#ahead[0]?.where ?? where)];
    const unlocated = { where, message: "its events do not have the hash that was signed" };
    this.result.problems.push(
      ...(problems.length > 0 ? problems.slice(0, MOST_PROBLEMS) : [unlocated]),
    );
  }

  /** `heads` are those at the present size, and after it. */
  #compareKept(heads: string[], where: string): void {
    const { kept } = this.#source;
    const head = kept && heads[kept.size - this.#size];
    if (kept && kept.tenant !== this.result.tenant) {
      throw new BrokenChain(
        where,
        `this is about the tenant "${this.result.tenant}", and the kept checkpoint about "${kept.tenant}"`,
      );
    }
    if (!kept || head === kept.head) return;
    if (kept.size < this.result.pruned) {
      throw new BrokenChain(
        where,
        "the kept checkpoint is older than all that retention has left; use a later one",
      );
    }
    if (head)
      throw new BrokenChain(
        where,
        `the first ${kept.size} events are not those of the kept checkpoint`,
      );
  }

  async #finish(end: Opened): Promise<void> {
    const { where, at } = end;
    if (end.type !== "end") throw new BrokenChain(where, "a pruned statement must come first");
    this.#requireLink(end.head, end.size, where);
    Object.assign(this.result, { head: end.head, readAt: at });
    const keptSize = this.#source.kept?.size ?? 0;
    if (keptSize > end.size) {
      throw new BrokenChain(
        where,
        `the kept checkpoint has ${keptSize} events, and this only ${end.size}: its tail was cut`,
      );
    }
    const [extra] = await this.#peek(1);
    if (extra) throw new BrokenChain(extra.where, "this event was added: no checkpoint covers it");
    const { done, value } = await this.#statements.next();
    if (!done) throw new BrokenChain(value.where, "nothing may follow the end statement");
  }

  async #peek(count: number): Promise<HashedLine[]> {
    const lines: Line[] = [];
    while (this.#ahead.length + lines.length < count) {
      const { done, value } = await this.#events.next();
      if (done) break;
      lines.push(value);
    }
    const hashed = lines.map(async (line) => {
      const hash = await sha256(line.text);
      return { ...line, hash, tag: tagOf(hash) };
    });
    this.#ahead.push(...(await Promise.all(hashed)));
    return this.#ahead.slice(0, count);
  }
}

function tagsOf({ tags }: Checkpoint): string[] {
  return tags.match(new RegExp(`.{${TAG_LENGTH}}`, "g")) ?? [];
}

/** `before` events precede these in the chain, and `after` is the place that follows them. */
function* differences(
  sealed: string[],
  found: HashedLine[],
  before: number,
  after: string,
): Generator<LogProblem> {
  const tags = found.map(({ tag }) => tag);
  for (let [due, at] = [0, 0]; due < sealed.length || at < tags.length; ) {
    const isGone = due < sealed.length && !tags.includes(sealed[due] ?? "", at);
    const isNew = at < tags.length && !sealed.includes(tags[at] ?? "", due);
    const where = found[at]?.where ?? after;
    const number = before + due + 1;
    if (isGone && isNew) {
      yield { where, message: `event ${number} was changed` };
    } else if (isGone) {
      yield { where, message: `event ${number} was removed from before this` };
    } else if (isNew) {
      yield { where, message: "this event was added, or moved here" };
    } else if (sealed[due] !== tags[at]) {
      yield { where, message: `events were moved: event ${number} belongs here` };
      return;
    }
    if (isGone || !isNew) due++;
    if (isNew || !isGone) at++;
  }
}
