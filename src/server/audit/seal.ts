/** Seals the log in rounds. A round takes the next events of all tenants, and commits its checkpoints together. */

import { and, eq, gt, type SQL, sql } from "drizzle-orm";
import { extend, firstHead, lineOf, tagOf } from "../../core/audit/chain.ts";
import { inBatches } from "../../core/protocol/batches.ts";
import { sha256 } from "../../core/protocol/text.ts";
import { query, TIMEOUT_MS } from "../db/query.ts";
import {
  auditChains,
  auditCheckpoints,
  auditEvents,
  auditProgress,
  lowestSeqAt,
} from "../db/schema.ts";
import { type Block, type LoggedEvent, readBlocks } from "./blocks.ts";
import { positionOf, readProgress } from "./progress.ts";
import type { Signer } from "./statements.ts";

/**
 * Retention deletes whole blocks, so one must not span much time. A round's rows must fit in a
 * statement, and its events must be read within one invocation's limits.
 */
const ROUND = { events: 10_000, bytes: 16 * 1024 * 1024, tenants: 500, spanMs: 86_400_000 };
const BLOCK = { events: 1000, bytes: 2 * 1024 * 1024 };

type Entry = { seq: number; tenantId: string; bytes: number };
type Chain = Pick<
  typeof auditChains.$inferSelect,
  "tenantId" | "size" | "head" | "newest" | "through" | "sealedAt" | "oldest"
>;

/** Returns how many events it sealed: 0 if another sealer took them first, and undefined if there are none. */
export async function sealRound(db: D1Database, sign: Signer): Promise<number | undefined> {
  const { sealed } = await readProgress(db);
  const entries = await nextEntries(db, sealed);
  const roundEnd = entries.at(-1)?.seq;
  if (roundEnd === undefined) return undefined;

  const byTenant = Map.groupBy(entries, ({ tenantId }) => tenantId);
  const chains = await readChains(db, [...byTenant.keys()]);
  const blocks = [...byTenant].flatMap(([tenantId, own]) => blocksOf(tenantId, own, sealed));
  const checkpoints: (typeof auditCheckpoints.$inferSelect)[] = [];
  for await (const group of readBlocks(db, blocks)) {
    for (const { block, events } of group) {
      const before = chains.get(block.tenantId) ?? (await newChain(block.tenantId));
      const { chain, jws } = await sealBlock(before, block, events, sign);
      chains.set(block.tenantId, chain);
      checkpoints.push({ ...block, after: before.through, roundEnd, jws });
    }
  }

  // Each statement does nothing if another sealer has committed this round meanwhile.
  const isUnsealed = sql`${positionOf("sealed")} = ${sealed}`;
  const rowsOf = (rows: unknown[][]): SQL =>
    sql`select ${sql.raw((rows[0] ?? []).map((_, n) => `value ->> ${n}`).join())} from json_each(${JSON.stringify(rows)}) where ${isUnsealed}`;
  const [, , { meta }] = await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.batch([
      orm
        .insert(auditCheckpoints)
        .select(
          rowsOf(
            checkpoints.map((it) => [
              it.through,
              it.tenantId,
              it.after,
              it.bytes,
              it.roundEnd,
              it.jws,
            ]),
          ),
        ),
      orm
        .insert(auditChains)
        .select(
          rowsOf(
            Array.from(chains.values(), (it) => [
              it.tenantId,
              it.size,
              it.head,
              it.newest,
              it.through,
              it.sealedAt,
              it.oldest,
              0,
              0,
              null,
            ]),
          ),
        )
        .onConflictDoUpdate({
          target: auditChains.tenantId,
          set: {
            size: sql`excluded.size`,
            head: sql`excluded.head`,
            newest: sql`excluded.newest`,
            through: sql`excluded.through`,
            sealedAt: sql`excluded.sealed_at`,
          },
        }),
      orm
        .update(auditProgress)
        .set({ seq: roundEnd })
        .where(and(eq(auditProgress.job, "sealed"), isUnsealed)),
    ]),
  );
  return meta.changes > 0 ? entries.length : 0;
}

async function nextEntries(db: D1Database, sealed: number): Promise<Entry[]> {
  const { seq } = auditEvents;
  const entries = await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm
      .select({ seq, tenantId: sql<string>`tenant_id`, bytes: sql<number>`octet_length(event)` })
      .from(auditEvents)
      .where(gt(seq, sealed))
      .orderBy(seq)
      .limit(ROUND.events),
  );
  const latest = (entries[0]?.seq ?? 0) + lowestSeqAt(ROUND.spanMs);
  const tenants = new Set<string>();
  const end = entries.findIndex(
    (it) => it.seq > latest || tenants.add(it.tenantId).size > ROUND.tenants,
  );
  const due = end < 0 ? entries : entries.slice(0, end);
  const [round = []] = inBatches(due, ({ bytes }) => bytes, ROUND.bytes);
  return round;
}

async function readChains(db: D1Database, tenantIds: string[]): Promise<Map<string, Chain>> {
  const listed = sql`tenant_id in (select value from json_each(${JSON.stringify(tenantIds)}))`;
  const chains = await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.select().from(auditChains).where(listed),
  );
  return new Map(chains.map((chain) => [chain.tenantId, chain]));
}

async function newChain(tenantId: string): Promise<Chain> {
  const head = await firstHead(tenantId);
  return { tenantId, head, size: 0, newest: "", through: 0, sealedAt: "", oldest: 0 };
}

function blocksOf(tenantId: string, entries: Entry[], sealed: number): Block[] {
  const blocks: Block[] = [];
  for (const batch of inBatches(entries, ({ bytes }) => bytes, BLOCK.bytes, BLOCK.events)) {
    const after = blocks.at(-1)?.through ?? sealed;
    const bytes = batch.reduce((sum, entry) => sum + entry.bytes, 0);
    blocks.push({ tenantId, after, through: batch.at(-1)?.seq ?? after, bytes });
  }
  return blocks;
}

async function sealBlock(
  before: Chain,
  { tenantId: tenant, through }: Block,
  events: LoggedEvent[],
  sign: Signer,
): Promise<{ chain: Chain; jws: string }> {
  const hashes = await Promise.all(events.map(({ event }) => sha256(lineOf(event))));
  const head = (await extend(before.head, hashes)).at(-1) ?? before.head;
  const newest = [before.newest, ...events.map(({ event }) => event.at)].sort().at(-1) ?? "";
  const state = { size: before.size + events.length, head, newest };
  const tags = hashes.map(tagOf).join("");
  return {
    jws: await sign({ type: "checkpoint", tenant, previous: before.head, ...state, tags }),
    chain: { ...before, ...state, through, sealedAt: new Date().toISOString() },
  };
}
