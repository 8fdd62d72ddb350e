/** The archive in R2. Each block is one object, which is never written again. */
import { gt } from "drizzle-orm";
import { inBatches } from "../../core/protocol/batches.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { sha256, toHex } from "../../core/protocol/text.ts";
import { query, TIMEOUT_MS } from "../db/query.ts";
import { auditCheckpoints } from "../db/schema.ts";
import { logFailure } from "../log.ts";
import { type LoggedEvent, readBlocks } from "./blocks.ts";
import { advance, readProgress } from "./progress.ts";

/** An object's first line. Each later line is a `LoggedEvent`. */
export interface BlockHeader {
  /** The `through` of the tenant's block before this one, or 0. */
  after: number;
  through: number;
  jws: string;
}

const BLOCKS_PER_STEP = 100;
/** An invocation has six connections, and D1 and the sink need one each. */
const AT_ONCE = 4;
const SEQ_DIGITS = 16;
/** R2 takes a key of 1,024 bytes, and an object's own name needs 24 of them. */
const FOLDER_LENGTH = 1000;
/** Holds the header of the largest block. */
const HEADER_BYTES = 16 * 1024;

export class Archive {
  readonly #bucket: R2Bucket;

  constructor(bucket: R2Bucket) {
    this.#bucket = bucket;
  }

  /** Copies the next checkpoints' blocks from D1. Returns how many events they have, or undefined if there are none. */
  async copyNext(db: D1Database): Promise<number | undefined> {
    const { archived } = await readProgress(db);
    const { through } = auditCheckpoints;
    const blocks = await query(db, TIMEOUT_MS.transfer, (orm) =>
      orm
        .select()
        .from(auditCheckpoints)
        .where(gt(through, archived))
        .orderBy(through)
        .limit(BLOCKS_PER_STEP),
    );
    const last = blocks.at(-1);
    if (!last) return undefined;
    let count = 0;
    for await (const group of readBlocks(db, blocks)) {
      await inParallel(group, async ({ block: { tenantId, after, through, jws }, events }) => {
        count += events.length;
        const text = [{ after, through, jws }, ...events]
          .map((it) => `${JSON.stringify(it)}\n`)
          .join("");
        // A slower copier must not replace it with what D1 has left after an eviction.
        const onlyIf = { etagDoesNotMatch: "*" };
        const key = await keyOf(tenantId, through);
        return this.#ask((bucket) => bucket.put(key, text, { onlyIf }));
      });
    }
    await advance(db, "archived", last.through);
    return count;
  }

  /** The `through` of a tenant's blocks that end above `after`, in order. */
  async list(tenantId: string, after: number, limit: number): Promise<number[]> {
    const [prefix, startAfter] = [await folderOf(tenantId), await keyOf(tenantId, after)];
    const { objects } = await this.#ask((bucket) => bucket.list({ prefix, startAfter, limit }));
    return objects.map(({ key }) => Number.parseInt(key.slice(prefix.length), 10));
  }

  async read(
    tenantId: string,
    through: number,
  ): Promise<BlockHeader & { events: LoggedEvent[]; bytes: number }> {
    const text = await this.#text(tenantId, through);
    const [header, ...events] = text
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line));
    return { ...header, events, bytes: text.length };
  }

  readHeaders(tenantId: string, throughs: number[]): Promise<BlockHeader[]> {
    return inParallel(throughs, async (through) => {
      const text = await this.#text(tenantId, through, { offset: 0, length: HEADER_BYTES });
      return JSON.parse(text.slice(0, text.indexOf("\n")));
    });
  }

  async delete(tenantId: string, throughs: number[]): Promise<void> {
    const keys = await Promise.all(throughs.map((it) => keyOf(tenantId, it)));
    await this.#ask((bucket) => bucket.delete(keys));
  }

  async #text(tenantId: string, through: number, range?: R2Range): Promise<string> {
    const key = await keyOf(tenantId, through);
    const text = await this.#ask(async (bucket) => (await bucket.get(key, { range }))?.text());
    if (text !== undefined) return text;
    throw new CountersignError("unavailable", `the bucket AUDIT_ARCHIVE lacks the object ${key}`);
  }

  async #ask<T>(work: (bucket: R2Bucket) => Promise<T>): Promise<T> {
    try {
      return await work(this.#bucket);
    } catch (error) {
      logFailure("r2_failed", error);
      throw new CountersignError(
        "unavailable",
        "the bucket AUDIT_ARCHIVE did not answer; try again",
      );
    }
  }
}

/** The id in base64url, or its hash where that is too long. Base64url has no dot, so the two never clash. */
async function folderOf(tenantId: string): Promise<string> {
  const bytes = new TextEncoder().encode(tenantId);
  const name = bytes.toBase64({ alphabet: "base64url", omitPadding: true });
  return name.length <= FOLDER_LENGTH ? `${name}/` : `sha256.${toHex(await sha256(tenantId))}/`;
}

async function keyOf(tenantId: string, through: number): Promise<string> {
  return `${await folderOf(tenantId)}${String(through).padStart(SEQ_DIGITS, "0")}.ndjson`;
}

async function inParallel<T, R>(items: T[], work: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  for (const batch of inBatches(items, () => 0, 0, AT_ONCE))
    results.push(...(await Promise.all(batch.map(work))));
  return results;
}
