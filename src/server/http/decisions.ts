import { Hono } from "hono";
import type { AuditSubject } from "../../core/audit/event.ts";
import { toSql } from "../../core/cel/query/sql.ts";
import { answerCan, answerScope } from "../../core/decisions/answer.ts";
import {
  type DecisionCaller,
  findAgentMismatch,
  requireAgent,
  subjectOf,
} from "../../core/decisions/caller.ts";
import { visibleTools } from "../../core/policy/tools.ts";
import {
  type ContextReply,
  canBody,
  filterToolsBody,
  scopeBody,
} from "../../core/protocol/decision-requests.ts";
import { isRunToken } from "../auth/tokens.ts";
import { systemClock } from "../clock.ts";
import { conversationOf } from "../conversation/client.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import { type Repeatable, recordAndAnswer, refuse } from "../tenant/client.ts";
import { type AppEnv, bearerOf, type Ctx, readBody, runOf, uncached, userOf } from "./request.ts";

export const decisionRoutes = new Hono<AppEnv>();

decisionRoutes.get("/v1/context", async (c) => {
  const { policy, context, run } = await (await authenticate(c))();
  const { principalId, tenantId, roleIds, conversationId } = context;
  const reply: ContextReply = {
    context: { principalId, tenantId, roleIds: [...roleIds], conversationId },
    agent: run?.agent ?? policy.bundle.defaultAgent,
  };
  return uncached(reply);
});

decisionRoutes.post("/v1/can", async (c) => {
  const loadCaller = await authenticate(c);
  const request = await readBody(c, canBody);
  const caller = await loadCaller();
  await requireOwnAgent(c, caller, request, request.action, request.resource);
  return Response.json(await recordAndAnswer(c.env, await answerCan(caller, request), request));
});

decisionRoutes.post("/v1/filter-tools", async (c) => {
  const loadCaller = await authenticate(c);
  const request = await readBody(c, filterToolsBody);
  const caller = await loadCaller();
  await requireOwnAgent(c, caller, request, "execute", { type: "tool" });
  const { policy, context } = caller;
  const tools = visibleTools(policy, context, requireAgent(policy, request.agent));
  return Response.json({ tools: tools.map(({ listing }) => listing) });
});

decisionRoutes.post("/v1/scope", async (c) => {
  const loadCaller = await authenticate(c);
  const request = await readBody(c, scopeBody);
  const caller = await loadCaller();
  await requireOwnAgent(c, caller, request, request.action, { type: request.resourceType });
  const { answer, events } = answerScope(caller, request);
  const sql = request.sql && toSql(answer, request.sql);
  const audited = { answer: { ...answer, sql }, events };
  return Response.json(await recordAndAnswer(c.env, audited, request));
});

/**
 * Verifies either kind of token. The policy and the run are read by the function that it gives,
 * once the body is in, so that a slow upload cannot hold on to an old policy or an ended run.
 */
async function authenticate(c: Ctx): Promise<() => Promise<DecisionCaller>> {
  if (!isRunToken(bearerOf(c))) {
    const identity = await userOf(c);
    return async () => ({ ...(await loadPolicyContext(c.env, identity)), ...systemClock() });
  }
  const { runId, agent, conversationId } = await runOf(c);
  return async () => {
    const identity = await conversationOf(c.env, { conversationId }).retrying((it) =>
      it.identityOf(runId),
    );
    const loaded = await loadPolicyContext(c.env, identity);
    const context = { ...loaded.context, conversationId };
    return { ...loaded, context, ...systemClock(), run: { runId, agent } };
  };
}

async function requireOwnAgent(
  c: Ctx,
  caller: DecisionCaller,
  request: Repeatable & { agent?: string | undefined },
  action: string,
  resource: AuditSubject["resource"],
): Promise<void> {
  const reason = request.agent && findAgentMismatch(caller, request.agent);
  if (!reason) return;
  const denial = { code: "no_permission", reason } as const;
  await refuse(c.env, { ...subjectOf(caller, action, resource), denial }, request);
}
