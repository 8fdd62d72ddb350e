import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import type { AuditEvent } from "../../core/audit/event.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { CliError } from "../command.ts";
import { callGateway, tenantPath } from "../gateway.ts";
import { remark } from "../output/output.ts";

const POLL_MS = 1000;
const RETRY = { times: 4, firstMs: 500, longestMs: 15_000 };
/** `not_a_gateway` is a proxy's error page, once the gateway has been seen to answer. */
const PASSING = ["unreachable", "not_a_gateway", "unavailable", "rate_limited"];

const essentials = z.object({
  at: z.string(),
  kind: z.string(),
  principalId: z.string(),
  action: z.string(),
  resource: z.object({ type: z.string() }),
});

const pageSchema = z.object({
  // Checked and not copied, so that an export keeps the fields of a newer gateway.
  events: z.array(z.custom<AuditEvent>((event) => essentials.safeParse(event).success)),
  next: z.string(),
  more: z.boolean(),
});

export type AuditPage = z.output<typeof pageSchema>;

export interface Search {
  tenant: string;
  /** The route's own parameters, but for `limit`. */
  query: Record<string, string>;
  /** Of all pages together. */
  limit: number;
  follow: boolean;
}

/** Asks for a page only when the one before has been taken, so a slow reader costs no memory. */
export async function* pagesOf({
  tenant,
  query,
  limit,
  follow,
}: Search): AsyncGenerator<AuditPage> {
  let after: string | undefined;
  for (let left = limit; left > 0; ) {
    const size = String(Math.min(left, LIMITS.auditPage));
    const search = new URLSearchParams({ ...query, ...(after && { after }), limit: size });
    const path = `${tenantPath(tenant)}/audit?${search}`;
    // A first request that fails is more likely a wrong setting than an outage.
    const page = await (after ? carryOn(path, follow) : callGateway({ path }, pageSchema));
    yield page;
    after = page.next;
    left -= page.events.length;
    if (page.more || left <= 0) continue;
    if (!follow) return;
    await sleep(POLL_MS);
  }
}

async function carryOn(path: string, follow: boolean): Promise<AuditPage> {
  for (let failures = 0; ; failures++) {
    try {
      return await callGateway({ path }, pageSchema);
    } catch (error) {
      if (!(error instanceof CliError)) throw error;
      if (!PASSING.includes(error.code) || (!follow && failures === RETRY.times)) throw error;
      if (failures === 0) remark(`Trying again: ${error.message}`);
      await sleep(Math.min(RETRY.firstMs * 2 ** failures, RETRY.longestMs));
    }
  }
}
