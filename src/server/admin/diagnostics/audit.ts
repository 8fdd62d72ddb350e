import { gt, min } from "drizzle-orm";
import type { Bundle } from "../../../core/policy/spec.ts";
import { type DiagnosticResult, putSecret, resultsOf } from "../../../core/protocol/diagnostics.ts";
import { readProgress } from "../../audit/progress.ts";
import { databaseBytes } from "../../audit/prune.ts";
import { query, TIMEOUT_MS } from "../../db/query.ts";
import { auditEvents, lowestSeqAt } from "../../db/schema.ts";
import type { Env } from "../../settings/settings.ts";

/** D1's limit is 10 GB. */
const WARNING_BYTES = 7e9;
const LATE_MINUTES = 5;
const SCHEDULE =
  'set `crons = ["* * * * *"]` under [triggers] in wrangler.toml, and deploy; POST /v1/admin/audit/seal runs it now, and says what fails';

export async function checkAudit(
  env: Env,
  bundle: Bundle | undefined,
): Promise<DiagnosticResult[]> {
  const check = resultsOf("audit");
  const [isSealing, hasArchive] = [env.AUDIT_SIGNING_KEY, env.AUDIT_ARCHIVE].map(Boolean);
  const progress = await readProgress(env.DB);
  const results = [checkSize(await databaseBytes(env.DB), hasArchive === true)];

  const jobs = {
    sealed: isSealing,
    archived: isSealing && hasArchive,
    posted: bundle?.auditSink !== undefined,
  };
  for (const job of (["sealed", "archived", "posted"] as const).filter((it) => jobs[it])) {
    const minutes = await minutesWaiting(env.DB, progress[job]);
    const message = `an audit event has waited ${minutes} minutes to be ${job}`;
    results.push(
      minutes < LATE_MINUTES
        ? check.ok(`audit events are being ${job}`)
        : check.warning(message, SCHEDULE),
    );
  }
  if (hasArchive && !isSealing) {
    const repair = `make a key with \`npx countersign audit keygen\`, and ${putSecret("AUDIT_SIGNING_KEY")}`;
    results.push(
      check.warning("only sealed events are archived, and AUDIT_SIGNING_KEY is not set", repair),
    );
  }
  if (!hasArchive && progress.evicted > 0) {
    results.push(
      check.failed(
        "older audit events are in an R2 bucket that is not bound",
        "bind it as AUDIT_ARCHIVE again",
      ),
    );
  }
  return results;
}

export function checkSize(bytes: number, hasArchive: boolean): DiagnosticResult {
  const check = resultsOf("audit");
  const message = `the database holds ${(bytes / 1e9).toFixed(1)} of its 10 GB`;
  if (bytes < WARNING_BYTES) return check.ok(message);
  const repair = hasArchive
    ? "lower AUDIT_WINDOW_MB"
    : "set AUDIT_SIGNING_KEY and bind AUDIT_ARCHIVE, or set AUDIT_RETENTION";
  return check.warning(`${message}; once it is full, writes are denied`, repair);
}

async function minutesWaiting(db: D1Database, after: number): Promise<number> {
  const { seq } = auditEvents;
  const [oldest] = await query(db, TIMEOUT_MS.lookup, (orm) =>
    orm
      .select({ seq: min(seq) })
      .from(auditEvents)
      .where(gt(seq, after)),
  );
  return oldest?.seq ? Math.floor((lowestSeqAt(Date.now()) - oldest.seq) / lowestSeqAt(60_000)) : 0;
}
