import { Hono } from "hono";
import { authorizeRead } from "../../admin/actor.ts";
import { listCheckpoints, sealStatusOf, searchLog } from "../../audit/log.ts";
import { maintainAudit } from "../../audit/maintain.ts";
import { readTenantLog } from "../../audit/progress.ts";
import { summarizeAudit } from "../../audit/stats.ts";
import { listTenants } from "../../audit/tenants.ts";
import {
  auditQuery,
  auditStatsQuery,
  checkpointsQuery,
  cursorOf,
  tenantCursorOf,
  tenantsQuery,
} from "../queries.ts";
import { type AppEnv, type Ctx, uncached } from "../request.ts";
import { actorOf, answerPage, idInPath, readQuery, requireAdministrator } from "./request.ts";

export const auditRoutes = new Hono<AppEnv>();

/** The tenant in the path, if the caller may read its log. */
async function readableTenant(c: Ctx): Promise<string> {
  const actor = await actorOf(c);
  const tenantId = idInPath(c, "tenant");
  await authorizeRead(c.env, actor, { type: "audit", tenantId });
  return tenantId;
}

auditRoutes.get("/v1/admin/tenants/:tenant/audit", async (c) => {
  const tenantId = await readableTenant(c);
  const { events, next, more, unsealed } = await searchLog(c.env, {
    ...readQuery(c, auditQuery),
    tenantId,
  });
  return Response.json({ events, next: cursorOf(next), more, unsealed });
});

auditRoutes.get("/v1/admin/tenants/:tenant/audit/stats", async (c) => {
  const tenantId = await readableTenant(c);
  const request = readQuery(c, auditStatsQuery(Date.now()));
  const { evictedThrough, prunedThrough } = await readTenantLog(c.env.DB, tenantId);
  const floor = evictedThrough > prunedThrough ? evictedThrough : 0;
  return Response.json(await summarizeAudit(c.env.DB, { ...request, tenantId, floor }));
});

auditRoutes.get("/v1/admin/tenants/:tenant/audit/seal", async (c) => {
  const status = await sealStatusOf(c.env, await readableTenant(c));
  return uncached({ ...status, through: cursorOf(status.through) });
});

auditRoutes.get("/v1/admin/tenants/:tenant/audit/checkpoints", async (c) => {
  const tenantId = await readableTenant(c);
  return answerPage(
    "checkpoints",
    await listCheckpoints(c.env, { ...readQuery(c, checkpointsQuery), tenantId }),
  );
});

auditRoutes.post("/v1/admin/audit/seal", async (c) => {
  await requireAdministrator(c, "this concerns every tenant");
  return Response.json(await maintainAudit(c.env));
});

auditRoutes.get("/v1/admin/tenants", async (c) => {
  await requireAdministrator(c, "this concerns every tenant");
  const { after = "", limit } = readQuery(c, tenantsQuery);
  const found = await listTenants(c.env.DB, after, limit + 1);
  const tenants = found.slice(0, limit);
  return Response.json({
    tenants,
    next: found.length > limit ? tenantCursorOf(tenants.at(-1) ?? "") : null,
  });
});
