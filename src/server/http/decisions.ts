import { Hono } from "hono";
import { toSql } from "../../core/cel/query/sql.ts";
import { answerCan, answerScope, occasionOf } from "../../core/decisions/answer.ts";
import { type Asker, objectionToAgent, requireAgent } from "../../core/decisions/asker.ts";
import type { Occasion } from "../../core/decisions/events.ts";
import { visibleTools } from "../../core/policy/tools.ts";
import {
  type ContextReply,
  canBody,
  filterToolsBody,
  scopeBody,
} from "../../core/protocol/decision-requests.ts";
import { authorityOf } from "../auth/policy-context.ts";
import { isRunToken } from "../auth/run-token.ts";
import { callConversation } from "../conversation/client.ts";
import { refuse } from "../tenant/authorize.ts";
import { onRecord, type Repeatable } from "../tenant/record.ts";
import { bearerOf, runOf, userOf } from "./authenticate.ts";
import { readBody } from "./body.ts";
import type { AppEnv, Ctx } from "./context.ts";

export const decisionRoutes = new Hono<AppEnv>();

decisionRoutes.get("/v1/context", async (c) => {
  const { policy, context, run } = await (await authenticate(c))();
  const { principalId, tenantId, roleIds, conversationId } = context;
  const reply: ContextReply = {
    context: { principalId, tenantId, roleIds: [...roleIds], conversationId },
    agent: run?.agent ?? policy.bundle.defaultAgent,
  };
  return Response.json(reply, { headers: { "Cache-Control": "no-store" } });
});

decisionRoutes.post("/v1/can", async (c) => {
  const askerNow = await authenticate(c);
  const request = await readBody(c, canBody);
  const asker = await askerNow();
  await requireOwnAgent(c, asker, request, request.action, request.resource);
  return Response.json(await onRecord(c.env, await answerCan(asker, request), request));
});

decisionRoutes.post("/v1/filter-tools", async (c) => {
  const askerNow = await authenticate(c);
  const request = await readBody(c, filterToolsBody);
  const asker = await askerNow();
  await requireOwnAgent(c, asker, request, "execute", { type: "tool" });
  const tools = visibleTools(
    asker.policy,
    asker.context,
    requireAgent(asker.policy, request.agent),
  );
  return Response.json({ tools: tools.map(({ listing }) => listing) });
});

decisionRoutes.post("/v1/scope", async (c) => {
  const askerNow = await authenticate(c);
  const request = await readBody(c, scopeBody);
  const asker = await askerNow();
  await requireOwnAgent(c, asker, request, request.action, { type: request.resourceType });
  const { answer, events } = answerScope(asker, request);
  const sql = request.sql && toSql(answer, request.sql);
  return Response.json(await onRecord(c.env, { answer: { ...answer, sql }, events }, request));
});

/**
 * Verifies either kind of token. The policy and the run are read by the function that it gives,
 * once the body is in, so that a slow upload cannot hold on to an old policy or an ended run.
 */
async function authenticate(c: Ctx): Promise<() => Promise<Asker>> {
  if (!isRunToken(bearerOf(c))) {
    const identity = await userOf(c);
    return async () => ({ ...(await authorityOf(c.env, identity)), now: Date.now() });
  }
  const { runId, agent, conversationId } = await runOf(c);
  return async () => {
    const identity = await callConversation(c.env, conversationId, (it) => it.identityOf(runId), {
      retry: true,
    });
    const { policy, context } = await authorityOf(c.env, identity);
    const run = { runId, agent };
    return { policy, context: { ...context, conversationId }, now: Date.now(), run };
  };
}

async function requireOwnAgent(
  c: Ctx,
  asker: Asker,
  request: Repeatable & { agent?: string | undefined },
  action: string,
  resource: Occasion["resource"],
): Promise<void> {
  const reason = request.agent && objectionToAgent(asker, request.agent);
  if (!reason) return;
  const denial = { code: "no_permission", reason } as const;
  await refuse(c.env, { ...occasionOf(asker, action, resource), denial }, request);
}
