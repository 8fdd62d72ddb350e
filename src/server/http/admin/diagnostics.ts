import { Hono } from "hono";
import { DIAGNOSTICS_PATH } from "../../../core/protocol/diagnostics.ts";
import { CountersignError } from "../../../core/protocol/errors.ts";
import { diagnose } from "../../admin/diagnostics/index.ts";
import { secretMatches } from "../../auth/secrets.ts";
import { adminTokenOf } from "../../settings/settings.ts";
import { bearerOf } from "../authenticate.ts";
import type { AppEnv } from "../context.ts";

/** Mounted before `requireReady`, since it is most needed when every other route answers 503. */
export const diagnosticsRoutes = new Hono<AppEnv>().get(DIAGNOSTICS_PATH, async (c) => {
  const adminToken = adminTokenOf(c.env);
  if (!(await secretMatches(bearerOf(c), adminToken))) {
    throw new CountersignError("unauthorized", "only ADMIN_TOKEN may read the diagnostics");
  }
  return c.json({ findings: await diagnose(c.env) }, 200, { "Cache-Control": "no-store" });
});
