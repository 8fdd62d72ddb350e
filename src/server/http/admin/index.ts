import { Hono } from "hono";
import type { AppEnv } from "../context.ts";
import { auditRoutes } from "./audit.ts";
import { bundleRoutes } from "./bundle.ts";
import { memberRoutes } from "./members.ts";
import { tenantPolicyRoutes } from "./tenant-policy.ts";

export const adminRoutes = new Hono<AppEnv>()
  .route("/", bundleRoutes)
  .route("/", tenantPolicyRoutes)
  .route("/", memberRoutes)
  .route("/", auditRoutes);
