import { RUN_ENDED } from "../../core/approvals/denials.ts";
import type { Agent } from "../../core/policy/agent.ts";
import type { Denial } from "../../core/protocol/decision.ts";
import type { CallReply } from "../../core/protocol/runs.ts";
import type { RunClaims } from "../auth/tokens.ts";
import { conversationOf } from "../conversation/client.ts";
import type { Conversation } from "../conversation/conversation.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import type { Env } from "../settings/settings.ts";
import { HONOURS, type McpGuard, type Waiter } from "./guard.ts";

const PROGRESS_EVERY_MS = 5000;

/** It asks the run's conversation, as a guard in a backend does. */
export function runGuard(env: Env, agent: Agent, run: Omit<RunClaims, "expiresAt">): McpGuard {
  const { runId, principalId, tenantId, conversationId } = run;
  const ask = conversationOf(env, run).retrying;

  /** Watching releases nothing, so the client is known to be there when the call is released. */
  async function settle(
    submission: Parameters<Conversation["submit"]>[0],
    { client, signal, cancelsByClosing, onPending }: Waiter,
  ): Promise<Exclude<CallReply, { status: "parked" }> | ({ status: "denied" } & Denial)> {
    const { attempt } = submission;
    let isSettled = false;
    try {
      do {
        const reply = await ask((object) => object.submit(submission));
        if (reply.status !== "parked") {
          isSettled = true;
          return reply;
        }
        onPending(reply.expiresAt);
        const answered = ask((object) => object.watch(runId, attempt, PROGRESS_EVERY_MS));
        await client.whileConnected(answered, signal);
      } while (!signal.aborted);
      return { status: "denied", ...RUN_ENDED };
    } finally {
      const hasVanished = agent.settings.deferral && !(signal.aborted && cancelsByClosing);
      if (!isSettled) await ask((it) => it[hasVanished ? "abandon" : "cancel"](runId, attempt));
    }
  }

  return {
    who: { principalId, tenantId },
    conversationId,
    policyContext: async () =>
      loadPolicyContext(env, await ask((object) => object.identityOf(runId))),
    cancel: (requestKey) => ask((object) => object.cancelMcpRequest(runId, requestKey)),

    isCancelled: (requestKey) => ask((object) => object.isMcpRequestCancelled(runId, requestKey)),

    async report({ reportTo: to }, result) {
      if ("runId" in to) await ask((it) => it.report(to.runId, { ...result, attempt: to.attempt }));
    },

    async discover(names) {
      const { tools } = await ask((object) => object.discover(runId, names));
      return tools.map(({ name }) => name);
    },

    async submit({ requestKey, obstacle, ...call }, waiter) {
      // Never taken from the request: one that was sent twice would be told twice to run.
      const attempt = crypto.randomUUID();
      const mcp = { requestKey, obstacle, timeoutMs: agent.mcpTimeoutMs };
      const options = { runId, attempt, mcp, honours: HONOURS, canDefer: true, waitSeconds: 0 };
      const reply = await settle({ ...call, ...options, toolCallId: `mcp_${attempt}` }, waiter);
      return reply.status === "allowed" ? { ...reply, reportTo: { runId, attempt } } : reply;
    },
  };
}
