import { Hono } from "hono";
import { findPause, type PolicyContext, principalOf } from "../../core/policy/compile.ts";
import type { OpenApproval } from "../../core/protocol/approvals.ts";
import { idSchema, parseWith } from "../../core/protocol/parse.ts";
import { answerBody } from "../../core/protocol/requests.ts";
import { answerRequest } from "../conversation/answer.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import type { Reply } from "../durable/object.ts";
import { tenantOf } from "../tenant/client.ts";
import type { Reader } from "../tenant/inbox.ts";
import type { Tenant } from "../tenant/tenant.ts";
import { inboxQuery } from "./queries.ts";
import { type AppEnv, type Ctx, readBody, uncached, userOf } from "./request.ts";

type InboxRead<T> = (tenant: Tenant, reader: Reader) => Promise<Reply<T>>;

export const approvalRoutes = new Hono<AppEnv>();

approvalRoutes.get("/v1/approvals", async (c) => {
  const caller = await callerOf(c);
  const { after, limit, order } = parseWith(inboxQuery, c.req.query(), "the query");
  const page = await readInbox(c, caller, (it, reader) => it.inbox(reader, after, limit, order));
  return uncached({ ...page, approvals: page.approvals.map((it) => withPause(it, caller)) });
});

approvalRoutes.get("/v1/approvals/:authorizationId", async (c) => {
  const caller = await callerOf(c);
  const id = requestInPath(c);
  const request = await readInbox(c, caller, (it, reader) => it.readQuestion(id, reader));
  return uncached(withPause(request, caller));
});

approvalRoutes.get("/v1/approvals/:authorizationId/status", async (c) => {
  const caller = await callerOf(c);
  const id = requestInPath(c);
  return uncached(await readInbox(c, caller, (it, reader) => it.approvalStatus(id, reader)));
});

approvalRoutes.post("/v1/approvals/:authorizationId", async (c) => {
  const identity = await userOf(c);
  const authorizationId = requestInPath(c);
  await answerRequest(c.env, identity, { ...(await readBody(c, answerBody)), authorizationId });
  return c.body(null, 204);
});

export function requestInPath(c: Ctx): string {
  return parseWith(idSchema, c.req.param("authorizationId"), "the id");
}

async function callerOf(c: Ctx): Promise<PolicyContext> {
  return loadPolicyContext(c.env, await userOf(c));
}

function readInbox<T>(c: Ctx, { policy, context }: PolicyContext, read: InboxRead<T>): Promise<T> {
  const reader = { principalId: context.principalId, roles: principalOf(policy, context).roles };
  return tenantOf(c.env, context.tenantId).retrying((it) => read(it, reader));
}

function withPause(request: OpenApproval, reader: PolicyContext): OpenApproval {
  const { principalId, agent, tool } = request;
  const requester = { ...reader, context: { ...reader.context, principalId } };
  return { ...request, paused: findPause(requester, agent, tool)?.reason };
}
