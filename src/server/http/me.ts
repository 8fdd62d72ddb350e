import { Hono } from "hono";
import type { SignInOption } from "../../core/protocol/identity.ts";
import { describeActor } from "../admin/me.ts";
import type { Issuer } from "../settings/issuers.ts";
import { settingsOf } from "../settings/settings.ts";
import { actorOf } from "./admin/request.ts";
import type { AppEnv } from "./context.ts";

const UNCACHED = { "Cache-Control": "no-store" };

export const meRoutes = new Hono<AppEnv>()
  .get("/v1/me", async (c) => c.json(await describeActor(c.env, await actorOf(c)), 200, UNCACHED))
  // Takes no token: it tells a page where to get one.
  .get("/v1/sign-in", (c) =>
    c.json({ issuers: settingsOf(c.env).issuers.flatMap(signInOptionOf) }, 200, UNCACHED),
  );

function signInOptionOf({ issuer, console: client }: Issuer): SignInOption[] {
  if (!client) return [];
  const { label = new URL(issuer).host, clientId, scope, parameters, token } = client;
  return [{ issuer, label, clientId, scope, parameters, token }];
}
