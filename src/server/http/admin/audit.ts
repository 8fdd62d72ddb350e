import { Hono } from "hono";
import { readAudit, readAuditStats } from "../../admin/audit.ts";
import type { AppEnv } from "../context.ts";
import { auditQuery, auditStatsQuery, cursorOf } from "../queries.ts";
import { readQuery } from "./paging.ts";
import { actorOf, idInPath } from "./request.ts";

export const auditRoutes = new Hono<AppEnv>();

auditRoutes.get("/v1/admin/tenants/:tenant/audit", async (c) => {
  const actor = await actorOf(c);
  const search = {
    ...readQuery(c, auditQuery),
    tenantId: idInPath(c, "tenant"),
  };
  const { events, next, more } = await readAudit(c.env, actor, search);
  return Response.json({ events, next: cursorOf(next), more });
});

auditRoutes.get("/v1/admin/tenants/:tenant/audit/stats", async (c) => {
  const actor = await actorOf(c);
  const request = { ...readQuery(c, auditStatsQuery(Date.now())), tenantId: idInPath(c, "tenant") };
  return Response.json(await readAuditStats(c.env, actor, request));
});
