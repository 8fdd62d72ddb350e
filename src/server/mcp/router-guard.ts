import type { AuditNote } from "../../core/approvals/call.ts";
import { nobodyToAsk } from "../../core/approvals/denials.ts";
import { executedNote, releaseNotes } from "../../core/approvals/outcomes.ts";
import type { EventDraft } from "../../core/decisions/asker.ts";
import { draftOf } from "../../core/decisions/events.ts";
import type { Agent } from "../../core/policy/agent.ts";
import type { Authority } from "../../core/policy/context.ts";
import type { Denial } from "../../core/protocol/decision.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import type { Case } from "../../core/runs/case.ts";
import { toolsToShow } from "../../core/runs/discover.ts";
import { obstructs } from "../../core/runs/mcp.ts";
import { authorityOf } from "../auth/policy-context.ts";
import { discardVerdict, reachVerdict } from "../conversation/verdicts.ts";
import type { Env } from "../settings/env.ts";
import { recordEvents } from "../tenant/record.ts";
import { type Clearance, type Guard, HONOURS, type McpCall } from "./guard.ts";
import { reportMiswirings } from "./miswiring.ts";

/** An `mcp-router`'s guard. A call is decided, audited and gone: nothing waits, and nobody is asked. */
export async function routerGuard(env: Env, agent: Agent, identity: Identity): Promise<Guard> {
  const who = { principalId: identity.principalId, tenantId: identity.tenantId };
  const authority = await authorityOf(env, identity);

  async function clear(call: McpCall): Promise<Clearance> {
    const { tool, input, inputDigest, obstacle } = call;
    const reached = await reachVerdict(env, caseOf(authority, identity, agent, call));
    const { verdict } = reached;
    const { policyVersion } = verdict;
    const witness = { who, agent: agent.name, policyVersion };
    const occasion = { ...witness, action: "execute", resource: { type: "tool", id: tool } };
    const particulars = { toolCallId: reached.case.toolCallId, inputDigest };

    function audit(notes: AuditNote[], observed?: true): Promise<void> {
      const draft = (note: AuditNote): EventDraft => ({
        ...draftOf({ ...occasion, now: Date.now() }, note),
        ...{ ...particulars, input: verdict.auditInput, observed },
      });
      return recordEvents(env, notes.map(draft));
    }

    async function deny(denial: Denial, ruleId?: string): Promise<Clearance> {
      await discardVerdict(env, reached);
      await audit([{ kind: "denied", ...denial, ruleId }]);
      return { status: "denied", ...denial };
    }

    if (obstacle && obstructs(verdict)) return deny(obstacle);
    if (verdict.is === "refused") return deny(verdict.denial, verdict.ruleId);
    if (verdict.is === "asks") {
      const denial = nobodyToAsk(agent.name, tool, verdict.askedBy);
      const { reason } = denial;
      await reportMiswirings(env, witness, [{ mistake: "unhonoured", id: tool, reason }]);
      return deny(denial, verdict.askedBy[0]);
    }
    const observed = verdict.observed && true;
    await audit(releaseNotes(verdict), observed);
    return {
      status: "allowed",
      input,
      obligations: verdict.obligations,
      isCancelled: async () => false,
      report: (_output, isError) => audit([executedNote(isError)], observed),
    };
  }

  return {
    who,
    clear,
    authority: () => authorityOf(env, identity),
    cancel: async () => {},
    async discover(names) {
      const shown = toolsToShow(await authorityOf(env, identity), agent, names);
      return shown.map(({ listing }) => listing.name);
    },
  };
}

/** It has no `history`, so a condition that reads it cannot be evaluated, and denies. */
function caseOf({ policy }: Authority, identity: Identity, { name }: Agent, call: McpCall): Case {
  const { tool, input, inputDigest } = call;
  return {
    ...{ tool, input, inputDigest, identity, agent: name, honours: HONOURS },
    toolCallId: `mcp_${crypto.randomUUID()}`,
    // For a total per conversation, all that one principal does here counts as one.
    conversationId: JSON.stringify([name, identity.principalId]),
    knownVersion: policy.version,
    discovered: true,
    grants: [],
    approvals: [],
    fresh: false,
    charging: true,
  };
}
