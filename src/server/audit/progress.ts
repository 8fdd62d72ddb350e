/** How far each job has got in the log. Each may run twice at once, so a position never moves back. */
import { and, eq, lt, type SQL, sql } from "drizzle-orm";
import { query, TIMEOUT_MS } from "../db/query.ts";
import { auditChains, auditCheckpoints, auditEvents, auditProgress } from "../db/schema.ts";

type Job = (typeof auditProgress.$inferSelect)["job"];

export function positionOf(job: Job): SQL<number> {
  return sql`(select seq from ${auditProgress} where job = ${job})`;
}

export async function readProgress(db: D1Database): Promise<Record<Job, number>> {
  const rows = await query(db, TIMEOUT_MS.lookup, (orm) => orm.select().from(auditProgress));
  return Object.fromEntries(rows.map(({ job, seq }) => [job, seq])) as Record<Job, number>;
}

export async function advance(db: D1Database, job: Job, seq: number): Promise<void> {
  const isBehind = and(eq(auditProgress.job, job), lt(auditProgress.seq, seq));
  await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.update(auditProgress).set({ seq, detail: null }).where(isBehind),
  );
}

/** Where one tenant's events are, as of one moment. Each is the `seq` of one of its events, or 0. */
export interface TenantLog {
  tenantId: string;
  chain: typeof auditChains.$inferSelect | undefined;
  /** Up to here they are deleted. */
  prunedThrough: number;
  /** Up to here they are only in the archive. */
  evictedThrough: number;
  /** Up to here the sealer has been. It passes the chain's end only if an event was slipped in behind it. */
  sealedThrough: number;
}

export async function readTenantLog(db: D1Database, tenantId: string): Promise<TenantLog> {
  const { after, through } = auditCheckpoints;
  const [[chain], [firstKept], [last]] = await query(db, TIMEOUT_MS.lookup, (orm) =>
    orm.batch([
      orm.select().from(auditChains).where(eq(auditChains.tenantId, tenantId)),
      orm
        .select({ after })
        .from(auditCheckpoints)
        .where(
          and(eq(auditCheckpoints.tenantId, tenantId), sql`${through} > ${positionOf("evicted")}`),
        )
        .orderBy(through)
        .limit(1),
      orm
        .select({ seq: sql<number | null>`max(seq)`, evicted: positionOf("evicted").as("evicted") })
        .from(sql`${auditEvents} indexed by audit_by_tenant`)
        .where(sql`tenant_id = ${tenantId} and seq <= ${positionOf("sealed")}`),
    ]),
  );
  return {
    tenantId,
    chain,
    prunedThrough: chain?.prunedThrough ?? 0,
    evictedThrough: Math.min(firstKept?.after ?? chain?.through ?? 0, last?.evicted ?? 0),
    sealedThrough: Math.max(chain?.through ?? 0, last?.seq ?? 0),
  };
}
