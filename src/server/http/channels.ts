/** Where answers arrive from Slack and from bots. */
import { Hono } from "hono";
import { CountersignError, misconfigured } from "../../core/protocol/errors.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { botAnswerBody } from "../../core/protocol/requests.ts";
import { BACKEND_KEY_HEADER } from "../../core/protocol/runs.ts";
import { spendRequest } from "../auth/rate-limit.ts";
import { findSharedSecret, requireChannel, requireServed } from "../channels/channels.ts";
import { verifySlackRequest } from "../channels/slack/api.ts";
import { answerRequest, findLinked } from "../conversation/answer.ts";
import { type LoadedBundle, loadCurrentBundle } from "../db/policy-cache.ts";
import { requestInPath } from "./approvals.ts";
import { type AppEnv, type Ctx, readBody, readText, showsSecret } from "./request.ts";
import { readClick, takeClick } from "./slack-clicks.ts";

/** Slack shows an error unless it has its reply in three seconds. The work goes on after it. */
const SLACK_REPLY_MS = 1500;

export const channelRoutes = new Hono<AppEnv>();

channelRoutes.post("/v1/channels/:name/slack", async (c) => {
  const replyAt = Date.now() + SLACK_REPLY_MS;
  const name = c.req.param("name");
  const { source, compiled: bundle } = await loadCurrentBundle(c.env);
  const channel = requireChannel(bundle, name, "slack");
  const body = await readText(c, LIMITS.slackRequestBytes, "the request body");
  const signature = await verifySlackRequest(c.env, channel, c.req.raw.headers, body);
  requireOwnSecret(c, source, channel.signingSecret.secret);
  const click = readClick(body);
  if (!click) return c.body(null, 200);
  requireServed(channel, click.tenantId);
  const { origin } = new URL(c.req.url);
  const work = takeClick(c.env, { bundle, name, channel, origin, signature }, click);
  await Promise.race([work, scheduler.wait(Math.max(replyAt - Date.now(), 0))]);
  c.executionCtx.waitUntil(work);
  return c.body(null, 200);
});

channelRoutes.post("/v1/channels/:name/approvals/:authorizationId", async (c) => {
  const name = c.req.param("name");
  const { source, compiled } = await loadCurrentBundle(c.env);
  const channel = requireChannel(compiled, name, "bot");
  if (!(await showsSecret(c, channel.key.secret))) {
    const message = `this route needs the channel's key in the header ${BACKEND_KEY_HEADER}`;
    throw new CountersignError("unauthorized", message);
  }
  requireOwnSecret(c, source, channel.key.secret);
  const authorizationId = requestInPath(c);
  const { tenantId, user, ...answer } = await readBody(c, botAnswerBody);
  requireServed(channel, tenantId);
  const identity = await findLinked(c.env, { tenantId, channel: name, user });
  if (!identity) {
    const message = `this user is linked to nobody; set identities.${name} in their membership`;
    throw new CountersignError("forbidden", message);
  }
  spendRequest(c.env, "user", identity);
  await answerRequest(c.env, identity, { ...answer, authorizationId }, name);
  return c.body(null, 204);
});

function requireOwnSecret(c: Ctx, bundle: LoadedBundle["source"], name: string): void {
  const shared = findSharedSecret(c.env, bundle, name);
  if (!shared) return;
  throw misconfigured(
    `the secret ${name} has the value of ${shared}, which an agent holds; change either`,
  );
}
