/** A router's guard. Unless it has `approvals: inbox`, a call is decided and audited within its request. */
import { newCallId } from "../../core/approvals/call.ts";
import {
  auditFieldsOf,
  type CallDecision,
  executedNote,
  observedFlag,
  UNKNOWN_OUTCOME_NOTE,
} from "../../core/approvals/decision.ts";
import { nobodyToAsk } from "../../core/approvals/denials.ts";
import { type CallContext, evaluate, withObstacle } from "../../core/approvals/evaluator.ts";
import { enforceInline } from "../../core/approvals/inline.ts";
import {
  type AuditNote,
  type AuditSubject,
  auditEvent,
  executing,
  misconfigurationEvent,
} from "../../core/audit/event.ts";
import type { Agent } from "../../core/policy/agent.ts";
import { toolsToShow } from "../../core/runs/discover.ts";
import type { Caller } from "../../core/runs/run.ts";
import { systemClock } from "../clock.ts";
import { conversationOf } from "../conversation/client.ts";
import { ownerOf } from "../conversation/sql-store.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import type { Env } from "../settings/settings.ts";
import { policySourceOf, recordEvents, tenantOf } from "../tenant/client.ts";
import { HONOURS, type McpCall, type McpGuard, type McpReply } from "./guard.ts";
import { runGuard } from "./run-guard.ts";

export async function routerGuard(env: Env, agent: Agent, caller: Caller): Promise<McpGuard> {
  const { identity, conversationId } = caller;
  const who = { principalId: identity.principalId, tenantId: identity.tenantId };
  const source = policySourceOf(env);
  const { policy } = await loadPolicyContext(env, identity);
  if (agent.approvals === "inbox") {
    const runId = await conversationOf(env, caller).retrying((it) =>
      it.routerRun(caller, agent.settings, policy.version),
    );
    return runGuard(env, agent, { ...who, runId, conversationId, agent: agent.name });
  }

  async function submit({ tool, input, inputDigest, obstacle }: McpCall): Promise<McpReply> {
    const callId = newCallId(systemClock());
    const toolCallId = `mcp_${crypto.randomUUID()}`;
    // It has no `history`, so a condition that reads it cannot be evaluated, and denies.
    const call: CallContext = {
      ...{ tool, toolCallId, input, inputDigest, identity, agent: agent.name, honours: HONOURS },
      ...{ discovered: true, grants: [], approvals: [], fresh: false, charging: !obstacle },
      // For a total per conversation, all that one principal does here counts as one.
      conversationId: JSON.stringify([agent.name, identity.principalId]),
      knownVersion: policy.version,
    };
    const subjectOf = ({ policyVersion }: CallDecision): AuditSubject => ({
      ...{ who, agent: agent.name, policyVersion },
      ...executing(tool),
    });

    function callSubjectOf(decision: CallDecision): AuditSubject {
      const observed = observedFlag(decision);
      const details = { callId, toolCallId, inputDigest, observed };
      return { ...subjectOf(decision), ...details, ...auditFieldsOf(decision) };
    }

    function audit(notes: AuditNote[], decision: CallDecision): Promise<void> {
      const events = notes.map((note) => auditEvent(systemClock(), callSubjectOf(decision), note));
      return recordEvents(env, events);
    }

    const decision = await enforceInline({
      tool,
      audit,
      evaluate: async () => withObstacle((await evaluate(source, call)).decision, obstacle),
      async ask(asking) {
        const denial = nobodyToAsk(agent.name, tool, asking.askedBy);
        const found = { mistake: "unhonoured", reason: denial.reason } as const;
        await recordEvents(env, [misconfigurationEvent(systemClock(), subjectOf(asking), found)]);
        return denial;
      },
    });
    if (decision.is === "refused") return { status: "denied", ...decision.denial };
    const reportTo = { subject: callSubjectOf(decision), isRead: decision.effect === "read" };
    return { status: "allowed", callId, input, obligations: decision.obligations, reportTo };
  }

  return {
    who,
    conversationId,
    owner: ownerOf(caller),
    submit,
    policyContext: () => loadPolicyContext(env, identity),
    cancel: async () => {},
    isCancelled: async () => false,
    async report({ callId, reportTo }, { isError, isLost }) {
      if (!("subject" in reportTo)) return;
      const { subject, isRead } = reportTo;
      const isUnknown = isLost && !isRead;
      const note = isUnknown ? UNKNOWN_OUTCOME_NOTE : executedNote(isError);
      await recordEvents(env, [auditEvent(systemClock(), subject, note)]);
      if (!isUnknown) return;
      const entry = { tenantId: who.tenantId, callId, unknown: { since: Date.now(), subject } };
      await tenantOf(env, who.tenantId).retrying((it) => it.file([entry]));
    },
    async discover(names) {
      const shown = toolsToShow(await loadPolicyContext(env, identity), agent, names);
      return shown.map(({ listing }) => listing.name);
    },
  };
}
