/** An `mcp-router` has no conversation: a call is decided and audited within its request. */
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
import type { Identity } from "../../core/protocol/identity.ts";
import { toolsToShow } from "../../core/runs/discover.ts";
import { systemClock } from "../clock.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import type { Env } from "../settings/settings.ts";
import { policySourceOf, recordEvents, tenantOf } from "../tenant/client.ts";
import { HONOURS, type McpCall, type McpGuard, type McpReply } from "./guard.ts";

export async function routerGuard(env: Env, agent: Agent, identity: Identity): Promise<McpGuard> {
  const who = { principalId: identity.principalId, tenantId: identity.tenantId };
  const source = policySourceOf(env);
  const { policy } = await loadPolicyContext(env, identity);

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

    async function loseResult(decision: CallDecision): Promise<void> {
      await audit([UNKNOWN_OUTCOME_NOTE], decision);
      const unknown = { since: Date.now(), subject: callSubjectOf(decision) };
      const { tenantId } = who;
      await tenantOf(env, tenantId).retrying((it) => it.file([{ tenantId, callId, unknown }]));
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
    return {
      status: "allowed",
      callId,
      input,
      obligations: decision.obligations,
      isCancelled: async () => false,
      report: ({ isError, isLost }) =>
        isLost && decision.effect !== "read"
          ? loseResult(decision)
          : audit([executedNote(isError)], decision),
    };
  }

  return {
    who,
    submit,
    policyContext: () => loadPolicyContext(env, identity),
    cancel: async () => {},
    async discover(names) {
      const shown = toolsToShow(await loadPolicyContext(env, identity), agent, names);
      return shown.map(({ listing }) => listing.name);
    },
  };
}
