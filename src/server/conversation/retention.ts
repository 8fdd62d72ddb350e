import { stopAll } from "../../core/runs/runs.ts";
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

/** When the conversation is next pruned. */
export function pruneAt({ env, storage }: Host): number {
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
  const oldest = host.transact(() => host.store.pruneRunsEndedBy(now - retentionMs));
  const soonest = now + Math.min(retentionMs, PRUNE_EVERY_MS);
  host.storage.kv.put(PRUNE_AT_KEY, Math.max(soonest, (oldest ?? 0) + retentionMs));

  const isIdle = oldest === undefined && host.connections === 0;
  return isIdle && host.outboxes.webhook.backlog() === 0 && wipe(host);
}

/** Ends whatever is going on, and deletes the conversation. False if it could not, yet. */
export function erase(host: Host): Promise<boolean> {
  host.transact(stopAll);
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

/** A notice holds no text, input or output. The alarm starts an empty conversation, which sends them. */
async function keepNotices({ storage, outboxes }: Host, notices: OutboxMessage[]): Promise<void> {
  migrate(storage, SCHEMA);
  for (const notice of notices) outboxes.webhook.post(notice);
  await storage.setAlarm(Date.now() + WEBHOOK_WAIT_MS);
}
