import { Hono } from "hono";
import { principalOf } from "../../core/policy/compile.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { idSchema, parseWith } from "../../core/protocol/parse.ts";
import { answerBody } from "../../core/protocol/requests.ts";
import { type Answerer, NO_SUCH_REQUEST } from "../../core/runs/answer.ts";
import { admit } from "../conversation/admit.ts";
import { conversationOf } from "../conversation/client.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import { tenantOf } from "../tenant/client.ts";
import { inboxQuery } from "./queries.ts";
import { type AppEnv, type Ctx, readBody, userOf } from "./request.ts";

const UNCACHED = { headers: { "Cache-Control": "no-store" } };

export const approvalRoutes = new Hono<AppEnv>();

approvalRoutes.get("/v1/approvals", async (c) => {
  const identity = await userOf(c);
  const { after, limit } = parseWith(inboxQuery, c.req.query(), "the query");
  const reader = await answererOf(c, identity, false);
  const { retrying: ask } = tenantOf(c.env, identity.tenantId);
  return Response.json(await ask((it) => it.inbox(reader, after, limit)), UNCACHED);
});

approvalRoutes.get("/v1/approvals/:authorizationId", async (c) => {
  const identity = await userOf(c);
  const authorizationId = parseWith(idSchema, c.req.param("authorizationId"), "the id");
  const reader = await answererOf(c, identity, false);
  const { retrying: ask } = tenantOf(c.env, identity.tenantId);
  return Response.json(await ask((it) => it.readQuestion(authorizationId, reader)), UNCACHED);
});

approvalRoutes.get("/v1/approvals/:authorizationId/status", async (c) => {
  const identity = await userOf(c);
  const authorizationId = parseWith(idSchema, c.req.param("authorizationId"), "the id");
  const reader = await answererOf(c, identity, false);
  const { retrying: ask } = tenantOf(c.env, identity.tenantId);
  return Response.json(await ask((it) => it.approvalStatus(authorizationId, reader)), UNCACHED);
});

approvalRoutes.post("/v1/approvals/:authorizationId", async (c) => {
  const identity = await userOf(c);
  const authorizationId = parseWith(idSchema, c.req.param("authorizationId"), "the id");
  const given = { ...(await readBody(c, answerBody)), authorizationId };
  // An approver must hold the role as they answer, so a cached membership will not do.
  const by = await answererOf(c, identity, true);
  const address = await tenantOf(c.env, identity.tenantId).retrying((tenant) =>
    tenant.findQuestion(authorizationId, by),
  );
  if (!address) throw new CountersignError("not_found", NO_SUCH_REQUEST);
  // This token may be another application's, with other claims, so the conversation keeps its own.
  if (address.principalId === by.principalId) await admit(c.env, identity, address.agent);
  await conversationOf(c.env, address.conversationId).once((object) => object.answer(given, by));
  return c.body(null, 204);
});

async function answererOf(c: Ctx, identity: Identity, fresh: boolean): Promise<Answerer> {
  const { policy, context } = await loadPolicyContext(c.env, identity, { fresh });
  return { principalId: identity.principalId, roles: principalOf(policy, context).roles };
}
