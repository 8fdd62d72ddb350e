/** A block is the events of one checkpoint: one tenant's, with a `seq` above `after` and up to `through`. */
import { sql } from "drizzle-orm";
import type { AuditEvent } from "../../core/audit/event.ts";
import { inBatches } from "../../core/protocol/batches.ts";
import { query, TIMEOUT_MS } from "../db/query.ts";
import { auditEvents } from "../db/schema.ts";

export interface Block {
  tenantId: string;
  after: number;
  through: number;
  bytes: number;
}

export interface LoggedEvent {
  seq: number;
  event: AuditEvent;
}

const READ_BYTES = 2 * 1024 * 1024;

/** Reads a few blocks at a time, in order. */
export async function* readBlocks<B extends Block>(
  db: D1Database,
  blocks: B[],
): AsyncGenerator<{ block: B; events: LoggedEvent[] }[]> {
  for (const group of inBatches(blocks, ({ bytes }) => bytes, READ_BYTES)) {
    const ranges = JSON.stringify(group.map((it) => [it.tenantId, it.after, it.through]));
    const rows = await query(db, TIMEOUT_MS.transfer, (orm) =>
      orm.all<{ block: number; seq: number; event: string }>(sql`
        select ranges.key as block, seq, event
        from json_each(${ranges}) as ranges cross join ${auditEvents} indexed by audit_by_tenant
        where tenant_id = ranges.value ->> 0 and seq > ranges.value ->> 1 and seq <= ranges.value ->> 2`),
    );
    const byBlock = Map.groupBy(
      rows.sort((a, b) => a.seq - b.seq),
      ({ block }) => block,
    );
    yield group.map((block, index) => ({
      block,
      events: (byBlock.get(index) ?? []).map(({ seq, event }) => ({
        seq,
        event: JSON.parse(event),
      })),
    }));
  }
}
