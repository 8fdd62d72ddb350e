import { Hono } from "hono";
import { CountersignError } from "../../core/protocol/errors.ts";
import { issuersSchema } from "../settings/issuers.ts";
import type { Env } from "../settings/settings.ts";
import type { AppEnv } from "./request.ts";

const PAGE = "/console/";
const NO_BINDING =
  "this Worker has no binding ASSETS; give wrangler.toml the [assets] section of docs/guides/deploy.md";
const NOT_BUILT =
  "the binding ASSETS holds no console/index.html; check the [assets] directory in wrangler.toml, and in a clone run `npm run build`";

/** Mounted before `requireReady`, so that the page can show what is wrong with the settings. */
export const consoleRoutes = new Hono<AppEnv>()
  .get("/console", (c) => c.redirect(PAGE + new URL(c.req.url).search, 308))
  .get("/console/*", async (c) => {
    if (!c.env.ASSETS) throw notInstalled(NO_BINDING);
    const isPage = c.req.path === PAGE;
    // Never 304 for the page: its policy follows the settings, which change while its text does not.
    const asset = await c.env.ASSETS.fetch(c.req.url, { redirect: "manual" });
    if (asset.status === 404) {
      await asset.body?.cancel();
      if (isPage) throw notInstalled(NOT_BUILT);
      return c.notFound();
    }

    const response = new Response(asset.body, asset);
    for (const [name, value] of Object.entries(securityHeaders(c.env))) {
      response.headers.set(name, value);
    }
    // The build puts a hash of each file's content in its name.
    const isHashed = asset.ok && c.req.path.startsWith(`${PAGE}assets/`);
    response.headers.set("Cache-Control", isHashed ? "max-age=31536000, immutable" : "no-store");
    return response;
  });

function notInstalled(cause: string): CountersignError {
  return new CountersignError("capability_unavailable", `the console is not installed: ${cause}`);
}

function securityHeaders(env: Env): Record<string, string> {
  return {
    "Content-Security-Policy": [
      "default-src 'none'",
      "script-src 'self'",
      "style-src 'self'",
      "img-src 'self'",
      ["connect-src 'self'", ...signInOrigins(env)].join(" "),
      "base-uri 'none'",
      "form-action 'none'",
      "frame-ancestors 'none'",
      "require-trusted-types-for 'script'",
    ].join("; "),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "camera=(), geolocation=(), microphone=()",
    "Referrer-Policy": "no-referrer",
    "Strict-Transport-Security": "max-age=31536000",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
  };
}

/** Reads this one setting alone, since the page is served whatever else is wrong. */
function signInOrigins(env: Env): Set<string> {
  const issuers = issuersSchema.safeParse(env.AUTH_ISSUERS).data ?? [];
  const urls = issuers.flatMap(({ issuer, console: client }) =>
    client ? [issuer, client.tokenOrigin ?? issuer] : [],
  );
  return new Set(urls.map((url) => new URL(url).origin));
}
