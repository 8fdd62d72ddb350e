import * as z from "zod";
import type { AuditEvent } from "../core/audit/event.ts";
import { readDocument } from "../core/bundle/document/read.ts";
import { revalidateTenantPolicy } from "../core/bundle/revalidate.ts";
import { attributeReadsOf, compileTenantPolicy } from "../core/bundle/tenant-policy.ts";
import { compileBundle, type Policy, policyOf } from "../core/policy/compile.ts";
import { type Bundle, type RestrictionSpec, tenantPolicySchema } from "../core/policy/spec.ts";
import { jsonObject } from "../core/protocol/decision-requests.ts";
import { callsIn } from "../tooling/replay/logged.ts";
import { type Replay, replay } from "../tooling/replay/replay.ts";
import { pagesOf } from "./audit/pages.ts";
import { CliError } from "./command.ts";
import { callGateway, GatewayError, tenantPath } from "./gateway.ts";

const memberSchema = z.object({ roles: z.array(z.string()), attributes: jsonObject.optional() });

export interface ReplayOptions {
  tenant: string;
  since: string;
  limit: number;
  tokenRoles: boolean;
}

export interface RecentReplay extends Replay {
  tenant: string;
  since: string;
  /** False if `limit` left older events unread. */
  complete: boolean;
}

/** Reads the log, the tenant's policy and its members from the gateway, and changes nothing there. */
export async function replayRecent(
  old: Bundle,
  fresh: Bundle,
  options: ReplayOptions,
): Promise<RecentReplay> {
  const { tenant, since, limit, tokenRoles } = options;
  const events: AuditEvent[] = [];
  let complete = true;
  for await (const page of pagesOf({
    tenant,
    query: { since, order: "newest" },
    limit,
    follow: false,
  })) {
    events.push(...page.events);
    complete = !page.more;
  }
  const calls = callsIn(events.reverse());

  const base = tenantPath(tenant);
  const members = new Map<string, z.output<typeof memberSchema> | undefined>();
  for (const id of new Set(calls.map(({ principalId }) => principalId))) {
    const path = `${base}/members/${encodeURIComponent(id)}`;
    members.set(id, await callGateway({ path }, memberSchema).catch(unlessMissing));
  }
  const restrictions = await tenantRestrictions(`${base}/policy`);
  const stored = { restrictions, reads: attributeReadsOf(restrictions, old) };
  const under = (bundle: Bundle): Policy =>
    policyOf(compileBundle(bundle), 0, compileTenantPolicy(revalidateTenantPolicy(stored, bundle)));

  const stage = {
    tenantId: tenant,
    was: under(old),
    now: under(fresh),
    members,
    tokensCarryRoles: tokenRoles,
  };
  return { tenant, since, complete, ...(await replay(calls, stage)) };
}

async function tenantRestrictions(path: string): Promise<RestrictionSpec[]> {
  const text = await callGateway({ path, isText: true }, z.string()).catch(unlessMissing);
  if (text === undefined) return [];
  const document = readDocument(text);
  const policy = document.ok && tenantPolicySchema.safeParse(document.value).data;
  if (policy) return policy.restrictions;
  throw new CliError(
    "invalid_policy",
    "this release of countersign cannot read the tenant's policy",
  );
}

function unlessMissing(error: unknown): undefined {
  if (error instanceof GatewayError && error.code === "not_found") return undefined;
  throw error;
}
