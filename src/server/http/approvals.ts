import { Hono } from "hono";
import { principalOf } from "../../core/policy/compile.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { idSchema, parseWith } from "../../core/protocol/parse.ts";
import { answerBody } from "../../core/protocol/requests.ts";
import { type Answerer, NO_SUCH_REQUEST } from "../../core/runs/answer.ts";
import { admit } from "../conversation/admit.ts";
import { callConversation } from "../conversation/client.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import { callTenant } from "../tenant/client.ts";
import { inboxQuery } from "./queries.ts";
import { type AppEnv, type Ctx, readBody, userOf } from "./request.ts";

const UNCACHED = { headers: { "Cache-Control": "no-store" } };

export const approvalRoutes = new Hono<AppEnv>();

approvalRoutes.get("/v1/approvals", async (c) => {
  const identity = await userOf(c);
  const { after, limit } = parseWith(inboxQuery, c.req.query(), "the query");
  const reader = await answererOf(c, identity, false);
  const page = await callTenant(
    c.env,
    identity.tenantId,
    (tenant) => tenant.inbox(reader, after, limit),
    { retry: true },
  );
  return Response.json(page, UNCACHED);
});

approvalRoutes.get("/v1/approvals/:authorizationId", async (c) => {
  const identity = await userOf(c);
  const authorizationId = parseWith(idSchema, c.req.param("authorizationId"), "the id");
  const reader = await answererOf(c, identity, false);
  const approval = await callTenant(
    c.env,
    identity.tenantId,
    (tenant) => tenant.readQuestion(authorizationId, reader),
    { retry: true },
  );
  return Response.json(approval, UNCACHED);
});

approvalRoutes.get("/v1/approvals/:authorizationId/status", async (c) => {
  const identity = await userOf(c);
  const authorizationId = parseWith(idSchema, c.req.param("authorizationId"), "the id");
  const reader = await answererOf(c, identity, false);
  const status = await callTenant(
    c.env,
    identity.tenantId,
    (tenant) => tenant.approvalStatus(authorizationId, reader),
    { retry: true },
  );
  return Response.json(status, UNCACHED);
});

approvalRoutes.post("/v1/approvals/:authorizationId", async (c) => {
  const identity = await userOf(c);
  const authorizationId = parseWith(idSchema, c.req.param("authorizationId"), "the id");
  const given = { ...(await readBody(c, answerBody)), authorizationId };
  // An approver must hold the role as they answer, so a cached membership will not do.
  const by = await answererOf(c, identity, true);
  const address = await callTenant(
    c.env,
    identity.tenantId,
    (tenant) => tenant.findQuestion(authorizationId, by),
    { retry: true },
  );
  if (!address) throw new CountersignError("not_found", NO_SUCH_REQUEST);
  // This token may be another application's, with other claims, so the conversation keeps its own.
  if (address.principalId === by.principalId) await admit(c.env, identity, address.agent);
  await callConversation(c.env, address.conversationId, (object) => object.answer(given, by));
  return c.body(null, 204);
});

async function answererOf(c: Ctx, identity: Identity, fresh: boolean): Promise<Answerer> {
  const { policy, context } = await loadPolicyContext(c.env, identity, { fresh });
  return { principalId: identity.principalId, roles: principalOf(policy, context).roles };
}
