import { Hono, type Next } from "hono";
import { assertMigrated } from "../db/migrated.ts";
import { settingsOf } from "../settings/settings.ts";
import type { AppEnv, Ctx } from "./context.ts";

const migrated = new WeakSet<D1Database>();

/** Only success is remembered, so applying the migrations needs no restart. */
export async function requireReady(c: Ctx, next: Next): Promise<void> {
  settingsOf(c.env);
  if (!migrated.has(c.env.DB)) {
    await assertMigrated(c.env.DB);
    migrated.add(c.env.DB);
  }
  await next();
}

/** Answers only behind `requireReady`, which is the whole check. */
export const healthRoutes = new Hono<AppEnv>().get("/health", (c) => c.json({ status: "ok" }));
