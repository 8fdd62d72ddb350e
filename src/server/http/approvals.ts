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
import type { Reply } from "../durable/object.ts";
import { tenantOf } from "../tenant/client.ts";
import type { Tenant } from "../tenant/tenant.ts";
import { inboxQuery } from "./queries.ts";
import { type AppEnv, type Ctx, readBody, uncached, userOf } from "./request.ts";

type InboxRead<T> = (tenant: Tenant, reader: Answerer) => Promise<Reply<T>>;

export const approvalRoutes = new Hono<AppEnv>();

approvalRoutes.get("/v1/approvals", async (c) => {
  const identity = await userOf(c);
  const { after, limit } = parseWith(inboxQuery, c.req.query(), "the query");
  return readInbox(c, identity, (it, reader) => it.inbox(reader, after, limit));
});

approvalRoutes.get("/v1/approvals/:authorizationId", async (c) => {
  const identity = await userOf(c);
  const authorizationId = parseWith(idSchema, c.req.param("authorizationId"), "the id");
  return readInbox(c, identity, (it, reader) => it.readQuestion(authorizationId, reader));
});

approvalRoutes.get("/v1/approvals/:authorizationId/status", async (c) => {
  const identity = await userOf(c);
  const authorizationId = parseWith(idSchema, c.req.param("authorizationId"), "the id");
  return readInbox(c, identity, (it, reader) => it.approvalStatus(authorizationId, reader));
});

approvalRoutes.post("/v1/approvals/:authorizationId", async (c) => {
  const identity = await userOf(c);
  const authorizationId = parseWith(idSchema, c.req.param("authorizationId"), "the id");
  const given = { ...(await readBody(c, answerBody)), authorizationId };
  // An approver must hold the role as they answer, so a cached membership will not do.
  const by = await answererOf(c, identity, true);
  const address = await tenantOf(c.env, identity.tenantId).retrying((it) =>
    it.findQuestion(authorizationId, by),
  );
  if (!address) throw new CountersignError("not_found", NO_SUCH_REQUEST);
  // This token may be another application's, with other claims, so the conversation keeps its own.
  if (address.principalId === by.principalId) await admit(c.env, identity, address.agent);
  await conversationOf(c.env, address).once((it) => it.answer(given, by));
  return c.body(null, 204);
});

async function readInbox<T>(c: Ctx, identity: Identity, read: InboxRead<T>): Promise<Response> {
  const reader = await answererOf(c, identity, false);
  return uncached(await tenantOf(c.env, identity.tenantId).retrying((it) => read(it, reader)));
}

async function answererOf(c: Ctx, identity: Identity, fresh: boolean): Promise<Answerer> {
  const { policy, context } = await loadPolicyContext(c.env, identity, { fresh });
  const { principalId, claimedRoles } = identity;
  return { principalId, claimedRoles, roles: principalOf(policy, context).roles };
}
