import { settleAll } from "../../core/runs/deadlines.ts";
import { forgetResultsOf } from "../../core/runs/kept-results.ts";
import { migrate } from "../durable/object.ts";
import type { OutboxMessage } from "../durable/outbox.ts";
import { settingsOf } from "../settings/settings.ts";
import type { Host } from "./host.ts";
import { SCHEMA } from "./schema.ts";

const PRUNE_AT_KEY = "tidyAt";
/** Pruning is delayed by up to this, so that a busy conversation does it in batches. */
const PRUNE_EVERY_MS = 3_600_000;
/** How long an erasure waits for the webhook, before it leaves the notices to the alarm. */
const WEBHOOK_WAIT_MS = 1000;

/** Nothing wakes a conversation for pruning while a deferred call waits. Its settling sets an alarm. */
export function schedulePruning(host: Host): void {
  const isWaiting = host.store.openCalls().some(({ deferred }) => deferred);
  if (!isWaiting) host.alarm.wakeBy(pruneAt(host));
}

function pruneAt({ env, storage }: Host): number {
  const known = storage.kv.get<number>(PRUNE_AT_KEY);
  if (known !== undefined) return known;
  const first = Date.now() + Math.min(settingsOf(env).transcriptRetentionMs, PRUNE_EVERY_MS);
  storage.kv.put(PRUNE_AT_KEY, first);
  return first;
}

/** Deletes the runs that ended over TRANSCRIPT_RETENTION ago. True if it then deleted everything. */
export async function prune(host: Host): Promise<boolean> {
  const now = Date.now();
  if (now < pruneAt(host)) return false;
  const { transcriptRetentionMs: retentionMs } = settingsOf(host.env);
  const oldest = host.transact(() => deleteOldRuns(host, now, retentionMs));
  const soonest = now + Math.min(retentionMs, PRUNE_EVERY_MS);
  host.storage.kv.put(PRUNE_AT_KEY, Math.max(soonest, (oldest ?? 0) + retentionMs));

  const isIdle = oldest === undefined && host.connections === 0 && !host.mcp.isInUse(now);
  return isIdle && host.outboxes.webhook.isEmpty() && wipe(host);
}

/**
 * A run is kept while one of its calls is deferred, and for `retentionMs` after that is settled. So
 * is all that the conversation had when that run began. Returns the time from which the retention
 * of the remaining runs is counted, or undefined if none remains.
 */
function deleteOldRuns(
  { store, storage }: Host,
  now: number,
  retentionMs: number,
): number | undefined {
  const waiting = store.openCalls().flatMap(({ runId, deferred }) => (deferred ? runId : []));
  const kept = storage.sql
    .exec<{ openedAt: number | null; settledAt: number | null }>(
      `SELECT min(run ->> 'openedAt') AS openedAt, min(coalesce(run ->> 'settledAt', 0)) AS settledAt
       FROM runs WHERE run ->> 'settledAt' > ? OR run ->> 'resultsDueAt' IS NOT NULL
         OR id IN (SELECT value FROM json_each(?))`,
      now - retentionMs,
      JSON.stringify(waiting),
    )
    .one();
  store.deleteRunsEndedBy((kept.openedAt ?? now) - retentionMs);
  forgetResultsOf({ store }, (runId) => store.findRun(runId) === undefined);
  const query = "SELECT min(coalesce(run ->> 'endedAt', run ->> 'deadline')) AS endsAt FROM runs";
  const { endsAt } = storage.sql.exec<{ endsAt: number | null }>(query).one();
  return endsAt === null ? undefined : Math.max(endsAt, kept.settledAt ?? 0);
}

/** Ends whatever is going on, and deletes the conversation. False if it could not, yet. */
export function erase(host: Host): Promise<boolean> {
  host.transact(settleAll);
  host.sockets.closeAll("this conversation was erased");
  return wipe(host);
}

/** Nothing is deleted while an audit event is still here, or if somebody has come back meanwhile. */
async function wipe(host: Host): Promise<boolean> {
  const { store, outboxes } = host;
  const owed = [outboxes.audit, outboxes.tenant];
  const seq = store.lastSeq();
  await Promise.race([outboxes.webhook.drain(), scheduler.wait(WEBHOOK_WAIT_MS)]);
  await outboxes.audit.drain();
  if (outboxes.audit.backlog() > 0) return false;
  host.transact(() => store.setListed(false));
  await outboxes.tenant.drain();

  const isUntouched = store.lastSeq() === seq && store.openRuns().length + host.connections === 0;
  if (!isUntouched || owed.some((outbox) => outbox.backlog() > 0)) {
    host.transact(() => store.setListed(true));
    return false;
  }
  const notices = outboxes.webhook.waiting();
  await host.retire();
  if (notices.length > 0) await keepNotices(host, notices);
  return true;
}

/** A notice holds no more than the audit log does. The alarm starts an empty conversation, which sends them. */
async function keepNotices({ storage, outboxes }: Host, notices: OutboxMessage[]): Promise<void> {
  migrate(storage, SCHEMA);
  for (const notice of notices) outboxes.webhook.post(notice);
  await storage.setAlarm(Date.now() + WEBHOOK_WAIT_MS);
}
