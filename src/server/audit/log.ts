/** Reads a tenant's log as one, whether its events are in D1 or only in the archive. */
import { and, eq, gt, lte } from "drizzle-orm";
import { firstHead, type SealStatus } from "../../core/audit/chain.ts";
import { CountersignError, unavailable } from "../../core/protocol/errors.ts";
import { type Page, query, TIMEOUT_MS } from "../db/query.ts";
import { auditCheckpoints } from "../db/schema.ts";
import { type Env, settingsOf } from "../settings/settings.ts";
import { Archive } from "./archive.ts";
import { readTenantLog, type TenantLog } from "./progress.ts";
import { type AuditPage, type AuditSearch, searchAudit } from "./search.ts";
import { searchArchive } from "./search-archive.ts";
import { signerOf } from "./statements.ts";

const CHECKPOINT_PAGE = 100;
const READ_TRIES = 3;

export function archiveOf({ AUDIT_ARCHIVE: bucket }: Env): Archive | undefined {
  return bucket && new Archive(bucket);
}

/** For what has left D1. Without it, a search would silently lack those events. */
export function requireArchive(env: Env): Archive {
  const archive = archiveOf(env);
  if (archive) return archive;
  const message = "older audit events are in an R2 bucket; bind it as AUDIT_ARCHIVE again";
  throw new CountersignError("capability_unavailable", message);
}

/** Reads again if events left D1, or were pruned, while they were being read. */
async function readSteadily<T>(
  env: Env,
  tenantId: string,
  read: (log: TenantLog) => Promise<T>,
): Promise<T> {
  let log = await readTenantLog(env.DB, tenantId);
  for (let tries = 0; tries < READ_TRIES; tries++) {
    const result = read(log);
    await result.catch(() => {});
    const { evictedThrough, prunedThrough } = log;
    log = await readTenantLog(env.DB, tenantId);
    if (log.evictedThrough === evictedThrough && log.prunedThrough === prunedThrough) return result;
  }
  throw unavailable("the audit log is being pruned; try again");
}

export interface LogPage extends AuditPage {
  /** The ids of those of `events` that are not sealed yet. Absent if nothing seals them. */
  unsealed?: string[];
}

export function searchLog(env: Env, search: AuditSearch): Promise<LogPage> {
  return readSteadily(env, search.tenantId, async (log) => {
    const page = await searchBoth(env, log, search);
    if (!settingsOf(env).auditSigningKey) return page;
    const unsealed = page.events.filter(
      (_, at) => (page.seqs[at] ?? 0) > (log.chain?.through ?? 0),
    );
    return { ...page, unsealed: unsealed.map(({ id }) => id) };
  });
}

async function searchBoth(env: Env, log: TenantLog, search: AuditSearch): Promise<AuditPage> {
  const inD1 = (rest: AuditSearch): Promise<AuditPage> =>
    searchAudit(env.DB, { ...rest, floor: log.evictedThrough });
  if (log.evictedThrough <= log.prunedThrough) return inD1(search);
  const inArchive = (rest: AuditSearch): Promise<AuditPage> =>
    searchArchive(() => requireArchive(env), log, rest);

  const [nearer, further] = search.order === "newest" ? [inD1, inArchive] : [inArchive, inD1];
  const first = await nearer(search);
  if (first.more) return first;
  const limit = search.limit - first.events.length;
  if (limit === 0) return { ...first, more: true };
  const second = await further({ ...search, after: first.next, limit });
  return {
    ...second,
    events: [...first.events, ...second.events],
    seqs: [...first.seqs, ...second.seqs],
  };
}

export interface CheckpointRequest {
  tenantId: string;
  after?: number;
  through?: number;
}

/** Each is a JWS. */
export function listCheckpoints(env: Env, request: CheckpointRequest): Promise<Page<string>> {
  const { tenantId, through: last = Number.MAX_SAFE_INTEGER } = request;
  return readSteadily(env, tenantId, async ({ prunedThrough, evictedThrough }) => {
    const after = Math.max(request.after ?? 0, prunedThrough);
    if (after < Math.min(evictedThrough, last)) {
      const archive = requireArchive(env);
      const listed = await archive.list(tenantId, after, CHECKPOINT_PAGE);
      const throughs = listed.filter((it) => it <= Math.min(evictedThrough, last));
      const items = (await archive.readHeaders(tenantId, throughs)).map(({ jws }) => jws);
      return { items, next: throughs.at(-1) ?? evictedThrough };
    }
    const { through, jws } = auditCheckpoints;
    const rows = await query(env.DB, TIMEOUT_MS.transfer, (orm) =>
      orm
        .select({ through, jws })
        .from(auditCheckpoints)
        .where(and(eq(auditCheckpoints.tenantId, tenantId), gt(through, after), lte(through, last)))
        .orderBy(through)
        .limit(CHECKPOINT_PAGE),
    );
    return { items: rows.map((row) => row.jws), next: rows.at(CHECKPOINT_PAGE - 1)?.through };
  });
}

export async function sealStatusOf(
  env: Env,
  tenant: string,
): Promise<Omit<SealStatus, "through"> & { through: number }> {
  const key = settingsOf(env).auditSigningKey;
  const { chain, sealedThrough } = await readTenantLog(env.DB, tenant);
  const { size = 0, head = await firstHead(tenant), prunedSize = 0, sealedAt } = chain ?? {};
  const end = key && (await (await signerOf(key))({ type: "end", tenant, size, head }));
  return {
    ...{ sealing: key !== undefined, size, pruned: prunedSize, sealedAt, through: sealedThrough },
    statements: { pruned: chain?.prunedJws ?? undefined, end },
  };
}
