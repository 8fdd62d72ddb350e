import { stopAll } from "../../core/runs/runs.ts";
import { migrate } from "../durable/migrate.ts";
import type { Parcel } from "../durable/outbox.ts";
import { settingsOf } from "../settings/settings.ts";
import type { Engine } from "./host.ts";
import { SCHEMA } from "./schema.ts";

const TIDY_AT_KEY = "tidyAt";
/** Tidying is put off by up to this, so that a busy conversation does it in batches. */
const TIDY_EVERY_MS = 3_600_000;
/** How long an erasure waits for the webhook, before it leaves the notices to the alarm. */
const WEBHOOK_WAIT_MS = 1000;

/** When the conversation next looks for something to forget. */
export function tidyAt({ env, storage }: Engine): number {
  const known = storage.kv.get<number>(TIDY_AT_KEY);
  if (known !== undefined) return known;
  const first = Date.now() + Math.min(settingsOf(env).transcriptRetentionMs, TIDY_EVERY_MS);
  storage.kv.put(TIDY_AT_KEY, first);
  return first;
}

/** Forgets the runs that ended over TRANSCRIPT_RETENTION ago. True if it then deleted everything. */
export async function tidy(engine: Engine): Promise<boolean> {
  const now = Date.now();
  if (now < tidyAt(engine)) return false;
  const { transcriptRetentionMs: retentionMs } = settingsOf(engine.env);
  const oldest = engine.step(() => engine.ledger.forgetRunsEndedBy(now - retentionMs));
  const soonest = now + Math.min(retentionMs, TIDY_EVERY_MS);
  engine.storage.kv.put(TIDY_AT_KEY, Math.max(soonest, (oldest ?? 0) + retentionMs));

  const isIdle = oldest === undefined && engine.connections === 0;
  return isIdle && engine.couriers.webhook.backlog() === 0 && wipe(engine);
}

/** Ends whatever is going on, and deletes the conversation. False if it could not, yet. */
export function erase(engine: Engine): Promise<boolean> {
  engine.step(stopAll);
  engine.sockets.closeAll("this conversation was erased");
  return wipe(engine);
}

/** Nothing is deleted while an audit event is still here, or if somebody has come back meanwhile. */
async function wipe(engine: Engine): Promise<boolean> {
  const { ledger, couriers } = engine;
  const owed = [couriers.audit, couriers.tenant];
  const seq = ledger.lastSeq();
  await Promise.race([couriers.webhook.drain(), scheduler.wait(WEBHOOK_WAIT_MS)]);
  await couriers.audit.drain();
  if (couriers.audit.backlog() > 0) return false;
  engine.step(() => ledger.setListed(false));
  await couriers.tenant.drain();

  const isUntouched =
    ledger.lastSeq() === seq && ledger.openRuns().length + engine.connections === 0;
  if (!isUntouched || owed.some((courier) => courier.backlog() > 0)) {
    engine.step(() => ledger.setListed(true));
    return false;
  }
  const notices = couriers.webhook.waiting();
  await engine.retire();
  if (notices.length > 0) await keepNotices(engine, notices);
  return true;
}

/** A notice holds no text, input or output. The alarm starts an empty conversation, which sends them. */
async function keepNotices({ storage, couriers }: Engine, notices: Parcel[]): Promise<void> {
  migrate(storage, SCHEMA);
  for (const notice of notices) couriers.webhook.post(notice);
  await storage.setAlarm(Date.now() + WEBHOOK_WAIT_MS);
}
