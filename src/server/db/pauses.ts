/**
 * The administrator's pauses are one document, and each tenant's are another. All are filed under
 * the deployment, so that the administrator can list them without knowing the tenants.
 */
import { and, eq, sql } from "drizzle-orm";
import { DEPLOYMENT_TENANT } from "../../core/audit/event.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import type { ActivePause } from "../../core/protocol/pauses.ts";
import { listDocuments, type Subject, versionOf } from "./documents.ts";
import { type Page, query, TIMEOUT_MS } from "./query.ts";
import { chunks } from "./schema.ts";

const PAUSES = { type: "pauses", tenantId: DEPLOYMENT_TENANT } as const;

/** `owner` is a tenant, or `DEPLOYMENT_TENANT` for the administrator. */
export function pausesSubject(owner: string): Subject {
  return { ...PAUSES, id: owner };
}

/** The administrator's and this tenant's own, as far as they cover anything in it. */
export async function readPauses(
  db: D1Database,
  tenantId: string,
  asOf?: number,
): Promise<ActivePause[]> {
  const versions = [DEPLOYMENT_TENANT, tenantId].map((it) => versionOf(pausesSubject(it), asOf));
  const rows = await query(db, TIMEOUT_MS.lookup, (orm) =>
    orm
      .select({ version: chunks.version, content: chunks.content })
      .from(chunks)
      .where(and(sql`${chunks.version} in ${versions}`, eq(chunks.form, "json"))),
  );
  return rows.flatMap(pausesIn).filter((pause) => (pause.tenantId ?? tenantId) === tenantId);
}

/** Those of up to a page of owners. */
export async function listAllPauses(db: D1Database, after?: number): Promise<Page<ActivePause>> {
  const { items, next } = await listDocuments(db, PAUSES, { after, limit: LIMITS.listPage });
  return { items: items.flatMap(pausesIn), next };
}

export function pausesIn(document: { content: string } | undefined): ActivePause[] {
  return document ? JSON.parse(document.content) : [];
}
