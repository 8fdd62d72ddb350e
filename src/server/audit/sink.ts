/** Posts every event to the bundle's `auditSink`, at least once. Nothing waits for it, so it may have to catch up from the archive. */
import { and, eq, gt, gte, sql } from "drizzle-orm";
import { lineOf } from "../../core/audit/chain.ts";
import { type AuditEvent, refusalEvent, withoutInput } from "../../core/audit/event.ts";
import { toOtlp } from "../../core/audit/otlp.ts";
import type { AuditSink } from "../../core/policy/spec.ts";
import { inBatches } from "../../core/protocol/batches.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { systemClock } from "../clock.ts";
import { query, TIMEOUT_MS } from "../db/query.ts";
import { auditChains, auditEvents, auditProgress } from "../db/schema.ts";
import { log } from "../log.ts";
import { sendRequest } from "../outbound.ts";
import { backendHeaders, type Env } from "../settings/settings.ts";
import type { LoggedEvent } from "./blocks.ts";
import { requireArchive } from "./log.ts";
import { advance, readProgress } from "./progress.ts";
import { readEvents } from "./search.ts";

const READ_EVENTS = 2000;
const POST = { events: 500, bytes: 500_000, timeoutMs: 5000 };
const TOO_LARGE = 413;
/** Answers that may be about what one event holds. A firewall's is 403. */
const REFUSALS = [400, 403, TOO_LARGE, 422];
/** Read from the archive in one step. Each is a subrequest. */
const CATCH_UP_BLOCKS = 10;

const FORMATS = {
  ndjson: {
    type: "application/x-ndjson",
    bodyOf: (events) => events.map((it) => `${lineOf(it)}\n`).join(""),
  },
  otlp: { type: "application/json", bodyOf: (events) => JSON.stringify(toOtlp(events)) },
} satisfies Record<AuditSink["format"], { type: string; bodyOf(events: AuditEvent[]): string }>;

/** Returns how many events it posted, or undefined if none is waiting. */
export async function postNext(env: Env, sink: AuditSink): Promise<number | undefined> {
  const { posted } = await readProgress(env.DB);
  const found = await readEvents(
    env.DB,
    sql`${auditEvents} where seq > ${posted}`,
    "oldest",
    READ_EVENTS,
  );
  // Read afterwards, since some may have been evicted meanwhile.
  const { evicted } = await readProgress(env.DB);
  if (evicted > posted) return catchUp(env, sink, posted, evicted);

  const rows = found.flatMap(({ seq, event }) => (event === null ? [] : { seq, event }));
  for (const batch of inBatches(rows, ({ event }) => event.length, POST.bytes, POST.events)) {
    await post(
      env,
      sink,
      batch.map(({ seq, event }) => ({ seq, event: JSON.parse(event) })),
      (seq) => advance(env.DB, "posted", seq),
    );
  }
  return rows.length || undefined;
}

/** Where a catch-up is: the archive has each tenant's events apart, so it goes through them one by one. */
interface CatchUp {
  through: number;
  tenantId: string;
  after: number;
}

async function catchUp(
  env: Env,
  sink: AuditSink,
  posted: number,
  evicted: number,
): Promise<number> {
  const isThis = and(eq(auditProgress.job, "posted"), eq(auditProgress.seq, posted));
  const [row] = await query(env.DB, TIMEOUT_MS.lookup, (orm) =>
    orm.select().from(auditProgress).where(isThis),
  );
  const at: CatchUp = row?.detail
    ? JSON.parse(row.detail)
    : { through: evicted, tenantId: "", after: posted };
  const { tenantId: id, through: chainEnd } = auditChains;
  const chains = await query(env.DB, TIMEOUT_MS.lookup, (orm) =>
    orm
      .select({ id })
      .from(auditChains)
      .where(and(gte(id, at.tenantId), gt(chainEnd, posted)))
      .orderBy(id)
      .limit(2),
  );
  const archive = requireArchive(env);
  const save = (next: CatchUp): Promise<unknown> =>
    query(env.DB, TIMEOUT_MS.transfer, (orm) =>
      orm
        .update(auditProgress)
        .set({ detail: JSON.stringify(next) })
        .where(isThis),
    );

  const [current, next] = chains;
  const listed = current ? await archive.list(current.id, at.after, CATCH_UP_BLOCKS) : [];
  const blocks = listed.filter((it) => it <= at.through);
  if (!current || blocks.length === 0) {
    await (next
      ? save({ ...at, tenantId: next.id, after: posted })
      : advance(env.DB, "posted", at.through));
    return 0;
  }
  const due: LoggedEvent[] = [];
  let [bytes, end] = [0, at.after];
  for (const through of blocks) {
    const block = await archive.read(current.id, through);
    due.push(...block.events.filter(({ seq }) => seq > at.after));
    [bytes, end] = [bytes + block.bytes, through];
    if (bytes >= POST.bytes) break;
  }
  const done = (after: number): Promise<unknown> => save({ ...at, tenantId: current.id, after });
  for (const batch of inBatches(due, ({ event }) => lineOf(event).length, POST.bytes, POST.events))
    await post(env, sink, batch, done);
  // Only if an object was changed, which must not make this read it for ever.
  if (due.at(-1)?.seq !== end) await done(end);
  return due.length;
}

/** One tenant's events must not hold up everybody's, so what is refused is sent in smaller parts. `done` is told of each. */
async function post(
  env: Env,
  sink: AuditSink,
  batch: LoggedEvent[],
  done: (seq: number) => Promise<unknown>,
): Promise<void> {
  const last = batch.at(-1);
  if (!last) return;
  const events = batch.map(({ event }) => event);
  let status = await send(env, sink, events);
  if (REFUSALS.includes(status) && batch.length > 1) {
    const half = Math.ceil(batch.length / 2);
    await post(env, sink, batch.slice(0, half), done);
    return post(env, sink, batch.slice(half), done);
  }
  if (status === TOO_LARGE) status = await send(env, sink, events.map(withoutInput));
  if (REFUSALS.includes(status)) await passOver(env, sink, last.event, status);
  else requireAccepted(status);
  await done(last.seq);
}

/** Posts a notice in an event's place. A sink that refuses everything refuses that too, and so loses nothing. */
async function passOver(
  env: Env,
  sink: AuditSink,
  event: AuditEvent,
  refusal: number,
): Promise<void> {
  requireAccepted(await send(env, sink, [refusalEvent(systemClock(), event, refusal)]));
  // The sink may have recovered just now.
  const status = await send(env, sink, [event]);
  if (!REFUSALS.includes(status)) return requireAccepted(status);
  log("audit_event_refused", { tenantId: event.tenantId, id: event.id, status });
}

function requireAccepted(status: number): void {
  if (status >= 300)
    throw new CountersignError("backend_unavailable", `the auditSink answered ${status}`);
}

async function send(
  env: Env,
  { url, format, headers: configured = {} }: AuditSink,
  events: AuditEvent[],
): Promise<number> {
  const { type, bodyOf } = FORMATS[format];
  const headers = backendHeaders(env, configured);
  headers.set("Content-Type", type);
  const init = {
    method: "POST",
    headers,
    body: bodyOf(events),
    signal: AbortSignal.timeout(POST.timeoutMs),
  };
  const response = await sendRequest(url, init).catch(() => {
    const cause = init.signal.aborted
      ? `did not answer within ${POST.timeoutMs / 1000} s`
      : "could not be reached";
    throw new CountersignError("backend_unavailable", `the auditSink ${cause}`);
  });
  await response.body?.cancel();
  return response.status;
}
