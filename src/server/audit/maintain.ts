/** What is done to the log each minute. Each step commits its progress, so a run may end anywhere. */
import { type ErrorBody, toErrorBody } from "../../core/protocol/errors.ts";
import { PolicyCache } from "../db/policy-cache.ts";
import { lowestSeqAt } from "../db/schema.ts";
import { logFailure } from "../log.ts";
import { type Env, settingsOf } from "../settings/settings.ts";
import { archiveOf } from "./log.ts";
import { deleteEvents, evict, pruneChain } from "./prune.ts";
import { sealRound } from "./seal.ts";
import { postNext } from "./sink.ts";
import { signerOf } from "./statements.ts";

/** No job may use up the minute, or an invocation's subrequests, before the others have had their turn. */
const SHARES = {
  sealed: { steps: 30, ms: 15_000 },
  archived: { steps: 40, ms: 15_000 },
  evicted: { steps: 200, ms: 10_000 },
  pruned: { steps: 200, ms: 10_000 },
  posted: { steps: 150, ms: 45_000 },
};

/** Retention moves once an hour, so that a tenant costs one statement an hour and an export is seldom overtaken. */
const RETENTION_STEP_MS = 3_600_000;

type Job = keyof typeof SHARES;

/** By job, how many events it dealt with. A job that is not set up is left out. */
export interface Maintenance extends Partial<Record<Job, number>> {
  /** Some job ran out of its share, and goes on in the next run. */
  more: boolean;
  failures: ({ job: Job } & Pick<ErrorBody, "code" | "message">)[];
}

/** Never rejects for a job's failure: the others go on, and it is tried again in the next run. */
export async function maintainAudit(env: Env): Promise<Maintenance> {
  const { auditSigningKey, auditRetentionMs, auditWindow } = settingsOf(env);
  const [db, archive] = [env.DB, archiveOf(env)];
  const report: Maintenance = { more: false, failures: [] };

  /** A step returns undefined when there is nothing left to do. */
  async function run(job: Job, step: () => Promise<number | undefined>): Promise<void> {
    const { steps, ms } = SHARES[job];
    const until = Date.now() + ms;
    let total = 0;
    try {
      for (
        let taken = 1, count = await step();
        count !== undefined;
        taken++, count = await step()
      ) {
        total += count;
        if (taken < steps && Date.now() < until) continue;
        report.more = true;
        break;
      }
    } catch (error) {
      logFailure("audit_job_failed", error, { job });
      const { code, message } = toErrorBody(error);
      report.failures.push({ job, code, message });
    }
    report[job] = total;
  }

  async function keep(): Promise<void> {
    const sign = auditSigningKey === undefined ? undefined : await signerOf(auditSigningKey);
    if (sign) await run("sealed", () => sealRound(db, sign));
    if (archive) await run("archived", () => archive.copyNext(db));
    if (archive) await run("evicted", () => evict(db, auditWindow));
    if (auditRetentionMs === undefined) return;
    const beforeMs = Date.now() - auditRetentionMs;
    const stepMs = Math.min(RETENTION_STEP_MS, auditRetentionMs);
    await run("pruned", () =>
      sign
        ? pruneChain(env, sign, beforeMs - (beforeMs % stepMs))
        : deleteEvents(db, lowestSeqAt(beforeMs) - 1),
    );
  }

  async function ship(): Promise<void> {
    const cache = PolicyCache.of(db);
    const head = await cache.freshHead();
    const sink = head.bundle && (await cache.bundle(head)).source.auditSink;
    if (sink) await run("posted", () => postNext(env, sink));
  }

  const [kept, shipped] = await Promise.allSettled([keep(), ship()]);
  for (const it of [kept, shipped]) if (it.status === "rejected") throw it.reason;
  return report;
}
