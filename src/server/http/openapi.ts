import { Hono } from "hono";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { AppEnv } from "./context.ts";

/** The document is a static asset, made by `npm run schemas`, so it costs the Worker no size. */
export const openApiRoutes = new Hono<AppEnv>().get("/openapi.json", async (c) => {
  const asset = await c.env.ASSETS?.fetch(c.req.url);
  if (asset?.ok) return new Response(asset.body, asset);
  await asset?.body?.cancel();
  const message =
    "the binding ASSETS has no openapi.json; give wrangler.toml the [assets] section of docs/guides/deploy.md";
  throw new CountersignError("capability_unavailable", message);
});
