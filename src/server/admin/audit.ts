import type { AuditStats } from "../../core/audit/stats.ts";
import { type AuditPage, type AuditSearch, searchAudit } from "../audit/search.ts";
import { type StatsRequest, summarizeAudit } from "../audit/stats.ts";
import type { Env } from "../settings/env.ts";
import { type Actor, authorizeRead } from "./actor.ts";

export async function readAudit(env: Env, actor: Actor, search: AuditSearch): Promise<AuditPage> {
  await authorizeRead(env, actor, { type: "audit", tenantId: search.tenantId });
  return searchAudit(env.DB, search);
}

export async function readAuditStats(
  env: Env,
  actor: Actor,
  request: StatsRequest,
): Promise<AuditStats> {
  await authorizeRead(env, actor, { type: "audit", tenantId: request.tenantId });
  return summarizeAudit(env.DB, request);
}
