import { type SQL, sql } from "drizzle-orm";
import { DEPLOYMENT_TENANT } from "../../core/audit/event.ts";
import { query, TIMEOUT_MS } from "../db/query.ts";
import { auditChains, auditEvents, changes } from "../db/schema.ts";

/** The tenants that have an audit event or a document, in the order of their ids. */
export async function listTenants(db: D1Database, after: string, limit: number): Promise<string[]> {
  // One seek in each index for each tenant, however many rows they have.
  const nextAfter = (id: SQL): SQL => {
    const seeks = [auditEvents, auditChains, changes].map(
      (table) => sql`select min(tenant_id) as next from ${table} where tenant_id > ${id}`,
    );
    return sql`(select min(next) from (${sql.join(seeks, sql` union all `)}))`;
  };
  const rows = await query(db, TIMEOUT_MS.transfer, (orm) =>
    orm.all<{ tenant: string }>(sql`
      with recursive found(tenant) as (
        select ${nextAfter(sql`${after}`)}
        union all select ${nextAfter(sql`found.tenant`)} from found where tenant is not null)
      select tenant from found where tenant != ${DEPLOYMENT_TENANT} limit ${limit}`),
  );
  return rows.map(({ tenant }) => tenant);
}
