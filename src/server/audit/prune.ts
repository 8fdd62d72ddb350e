/** The two ways in which events leave D1: eviction, once they are archived, and retention, for good. */
import { and, eq, gt, inArray, lt, lte, sql } from "drizzle-orm";
import { inBatches } from "../../core/protocol/batches.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { query, TIMEOUT_MS } from "../db/query.ts";
import { auditChains, auditCheckpoints, auditEvents, lowestSeqAt } from "../db/schema.ts";
import type { Env, Settings } from "../settings/settings.ts";
import type { BlockHeader } from "./archive.ts";
import { archiveOf, requireArchive } from "./log.ts";
import { advance, readProgress, readTenantLog, type TenantLog } from "./progress.ts";
import { readCheckpoint, type Signer } from "./statements.ts";

/** D1 does one thing at a time, so decisions must get their turn between batches. */
const BATCH = { events: 2000, bytes: 1024 * 1024, blocks: 100 };
/**
 * An event that is delivered again is recognized only while D1 has it. This counts from its sealing,
 * since it may arrive long after it happened. It must be longer than the queue's longest retry delay.
 */
const SHORTEST_WINDOW_MS = 15 * 60_000;

/** Deletes a batch of the events up to that `seq`. Returns how many, or undefined if none is left. */
export async function deleteEvents(db: D1Database, through: number): Promise<number | undefined> {
  const { seq } = auditEvents;
  const { meta } = await query(db, TIMEOUT_MS.transfer, (orm) => {
    const old = orm.select({ seq }).from(auditEvents).where(lte(seq, through));
    return orm.delete(auditEvents).where(inArray(seq, old.limit(BATCH.events)));
  });
  return meta.changes || undefined;
}

export async function databaseBytes(db: D1Database): Promise<number> {
  return (await query(db, TIMEOUT_MS.lookup, (orm) => orm.run(sql`select 1`))).meta.size_after;
}

/** One step of keeping D1 within its window. Readers turn to the archive before anything is deleted. */
export async function evict(
  db: D1Database,
  window: Settings["auditWindow"],
): Promise<number | undefined> {
  const { archived, evicted } = await readProgress(db);
  const deleted = await deleteEvents(db, evicted);
  if (deleted) return deleted;

  const isFull = (await databaseBytes(db)) > window.bytes;
  const limit = isFull ? archived : Math.min(archived, lowestSeqAt(Date.now() - window.ms));
  const { through, roundEnd, jws } = auditCheckpoints;
  // Whole rounds, so that each block is on one side.
  const [, due] = await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.batch([
      orm.delete(auditCheckpoints).where(lte(through, evicted)),
      orm
        .select({ roundEnd, jws })
        .from(auditCheckpoints)
        .where(and(gt(through, evicted), lte(through, limit), lte(roundEnd, limit)))
        .orderBy(through)
        .limit(isFull ? 1 : BATCH.blocks),
    ]),
  );
  const sealedBy = Date.now() - SHORTEST_WINDOW_MS;
  const last = due.findLast((it) => Date.parse(readCheckpoint(it.jws).at) <= sealedBy);
  if (!last) return undefined;
  await advance(db, "evicted", last.roundEnd);
  return 0;
}

/** One step of retention for sealed events: deletes some of one tenant's oldest blocks, and signs that it did. */
export async function pruneChain(
  env: Env,
  sign: Signer,
  beforeMs: number,
): Promise<number | undefined> {
  const [db, archive, limit] = [env.DB, archiveOf(env), lowestSeqAt(beforeMs)];
  const { tenantId: id, oldest } = auditChains;
  const [due] = await query(db, TIMEOUT_MS.lookup, (orm) =>
    orm.select({ id }).from(auditChains).where(lt(oldest, limit)).limit(1),
  );
  if (!due) return undefined;
  const log = await readTenantLog(db, due.id);
  const archived = (await archive?.list(due.id, 0, BATCH.blocks)) ?? [];
  const { first, last } = await oldestBlocks(env, log, archived, limit);
  const size = last && (await prune(db, sign, due.id, last, new Date(beforeMs).toISOString()));

  // Also those that an interrupted step left behind.
  const unwanted = archived.filter((it) => it <= (last?.through ?? log.prunedThrough));
  if (unwanted.length > 0) await archive?.delete(due.id, unwanted);
  if (size !== undefined) return size - (log.chain?.prunedSize ?? 0);
  if (unwanted.length > 0) return 0;
  const next = Math.max(limit, first ?? (await readProgress(db)).sealed);
  await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.update(auditChains).set({ oldest: next }).where(eq(id, due.id)),
  );
  return 0;
}

/** Where a tenant's first block ends, and the last of a batch of blocks that end below `limit`. */
async function oldestBlocks(
  env: Env,
  { tenantId, prunedThrough, evictedThrough }: TenantLog,
  archived: number[],
  limit: number,
): Promise<{ first?: number; last?: BlockHeader }> {
  if (evictedThrough > prunedThrough) {
    const kept = archived.filter((it) => it > prunedThrough && it <= evictedThrough);
    const [last] = await requireArchive(env).readHeaders(
      tenantId,
      kept.filter((it) => it < limit).slice(-1),
    );
    return { first: kept[0], last };
  }
  const blocks = await query(env.DB, TIMEOUT_MS.transfer, (orm) =>
    orm
      .select()
      .from(auditCheckpoints)
      .where(eq(auditCheckpoints.tenantId, tenantId))
      .orderBy(auditCheckpoints.through)
      .limit(BATCH.blocks),
  );
  const due = blocks.filter(({ through }) => through < limit);
  const [batch] = inBatches(due, ({ bytes }) => bytes, BATCH.bytes);
  return { first: blocks[0]?.through, last: batch?.at(-1) };
}

/** Returns the chain's size up to that block. */
async function prune(
  db: D1Database,
  sign: Signer,
  tenant: string,
  { through, jws }: BlockHeader,
  before: string,
): Promise<number> {
  const { size, newest } = readCheckpoint(jws);
  if (newest >= before) {
    throw new CountersignError(
      "conflict",
      "a checkpoint is stored as older than its events; run `countersign audit verify`",
    );
  }
  const prunedJws = await sign({ type: "pruned", tenant, before, checkpoint: jws });
  await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.batch([
      orm
        .update(auditChains)
        .set({ prunedThrough: through, prunedSize: size, prunedJws })
        .where(and(eq(auditChains.tenantId, tenant), lt(auditChains.prunedThrough, through))),
      orm
        .delete(auditCheckpoints)
        .where(and(eq(auditCheckpoints.tenantId, tenant), lte(auditCheckpoints.through, through))),
      orm
        .delete(auditEvents)
        .where(and(eq(auditEvents.tenantId, tenant), lte(auditEvents.seq, through))),
    ]),
  );
  return size;
}
