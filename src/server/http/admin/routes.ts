import { Hono } from "hono";
import { DIAGNOSTICS_PATH } from "../../../core/protocol/diagnostics.ts";
import { CountersignError } from "../../../core/protocol/errors.ts";
import type { SignInOption } from "../../../core/protocol/identity.ts";
import { outcomeBody } from "../../../core/protocol/requests.ts";
import { describeActor } from "../../admin/actor.ts";
import { listUnknownCalls, settleOutcome } from "../../admin/calls.ts";
import { diagnose } from "../../admin/diagnostics/index.ts";
import { secretMatches } from "../../auth/tokens.ts";
import type { Issuer } from "../../settings/issuers.ts";
import { adminTokenOf, settingsOf } from "../../settings/settings.ts";
import { callsQuery } from "../queries.ts";
import { type AppEnv, bearerOf, readBody, uncached } from "../request.ts";
import { auditRoutes } from "./audit.ts";
import { bundleRoutes, memberRoutes, tenantPolicyRoutes } from "./documents.ts";
import { identityRoutes } from "./identities.ts";
import { keyRoutes, pauseRoutes } from "./pauses-and-keys.ts";
import { actorOf, answerPage, idInPath, readQuery, tenantInPath } from "./request.ts";

export const meRoutes = new Hono<AppEnv>()
  .get("/v1/me", async (c) => uncached(await describeActor(c.env, await actorOf(c))))
  // Takes no token: it tells a page where to get one.
  .get("/v1/sign-in", (c) =>
    uncached({ issuers: settingsOf(c.env).issuers.flatMap(signInOptionOf) }),
  );

function signInOptionOf({ issuer, console: client }: Issuer): SignInOption[] {
  if (!client) return [];
  const { label = new URL(issuer).host, clientId, scope, parameters, token } = client;
  return [{ issuer, label, clientId, scope, parameters, token }];
}

/** Mounted before `requireReady`, since it is most needed when every other route answers 503. */
export const diagnosticsRoutes = new Hono<AppEnv>().get(DIAGNOSTICS_PATH, async (c) => {
  const adminToken = adminTokenOf(c.env);
  if (!(await secretMatches(bearerOf(c), adminToken))) {
    throw new CountersignError("unauthorized", "only ADMIN_TOKEN may read the diagnostics");
  }
  return uncached({ findings: await diagnose(c.env) });
});

const callRoutes = new Hono<AppEnv>();

callRoutes.get("/v1/admin/tenants/:tenant/calls", async (c) => {
  const actor = await actorOf(c);
  const request = readQuery(c, callsQuery);
  return answerPage("calls", await listUnknownCalls(c.env, actor, tenantInPath(c), request));
});

callRoutes.post("/v1/admin/tenants/:tenant/calls/:callId/outcome", async (c) => {
  const actor = await actorOf(c);
  const call = { tenantId: tenantInPath(c), callId: idInPath(c, "callId") };
  await settleOutcome(c.env, actor, call, await readBody(c, outcomeBody));
  return c.body(null, 204);
});

export const adminRoutes = new Hono<AppEnv>()
  .route("/", bundleRoutes)
  .route("/", tenantPolicyRoutes)
  .route("/", memberRoutes)
  .route("/", identityRoutes)
  .route("/", pauseRoutes)
  .route("/", keyRoutes)
  .route("/", callRoutes)
  .route("/", auditRoutes);
