import { approvedCallOf } from "../approvals/deferral.ts";
import { createRequestBudget } from "../cel/budget.ts";
import type { Agent, Tool } from "../policy/agent.ts";
import { findPause, type PolicyContext } from "../policy/compile.ts";
import { needsGuard, visibleTools } from "../policy/tools.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { Catalog, RunContext } from "../protocol/runs.ts";
import { callsToClaim } from "./call-index.ts";
import { addToHistory, reportMisconfiguration } from "./record.ts";
import type { Run } from "./run.ts";
import { requireOpenRun } from "./runs.ts";
import type { Transaction } from "./store.ts";

/**
 * Adds to the run's catalog those of `names` that the bundle declares and the policy allows.
 * The backend cannot hold the calls of `unguardedNames`, so those that need a guard are left out.
 */
export function discover(
  tx: Transaction,
  runId: string,
  policyContext: PolicyContext,
  names: string[] | undefined,
  unguardedNames?: string[],
): Catalog {
  const { policy, context } = policyContext;
  const run = requireOpenRun(tx, runId);
  const agent = policy.bundle.agents.get(run.agent);
  if (!agent) throw new CountersignError("not_found", `the bundle has no agent "${run.agent}"`);

  const asked = [...new Set(names ?? agent.tools.keys())];
  const runsElsewhere = new Set(unguardedNames);
  // A call that no guard sees cannot be denied, so a pause hides its tool.
  const allowed = toolsToShow(policyContext, agent, asked).filter(
    ({ listing: { name, runsAt } }) =>
      !((runsAt || runsElsewhere.has(name)) && findPause(policyContext, agent.name, name)),
  );
  const budget = createRequestBudget();
  const unguarded = allowed
    .filter(({ listing }) => !listing.runsAt && runsElsewhere.has(listing.name))
    .filter((tool) => needsGuard(policy, context, agent, tool, budget))
    .map(({ listing }) => listing.name);
  const leftOut = new Set(agent.mode === "observe" ? [] : unguarded);
  const shown = allowed.filter(({ listing }) => !leftOut.has(listing.name));
  const tools = shown.map(({ listing }) => listing);
  const catalog = new Set([...(run.catalog ?? []), ...tools.map(({ name }) => name)]);
  tx.store.saveRun({ ...run, catalog: [...catalog] });
  // No guard says when a tool runs elsewhere, so it is taken to have run once it is listed.
  addToHistory(
    tx,
    shown.some(
      ({ listing, untrusted }) => untrusted && (listing.runsAt || runsElsewhere.has(listing.name)),
    ),
  );

  const undeclared = asked.filter((name) => !agent.tools.has(name));
  for (const name of undeclared) {
    const reason = `the backend has a tool "${name}" that the bundle lacks; declare it under agents.${agent.name}.tools`;
    reportMisconfiguration(tx, run, name, { mistake: "undeclared", reason });
  }
  for (const name of unguarded) {
    const reason = `the policy gates the tool "${name}", but no guard sees its calls; run it in the backend, or remove its gates and set runsAt under agents.${agent.name}.tools`;
    reportMisconfiguration(tx, run, name, { mistake: "unguarded", reason });
  }
  return {
    context: runContextOf(run, policyContext),
    tools,
    undeclared,
    ...(unguardedNames && { unguarded: [...leftOut] }),
    ...(run.resumes && { resume: callsToClaim(tx, run).map(approvedCallOf) }),
  };
}

export function runContextOf({ conversationId }: Run, { context }: PolicyContext): RunContext {
  const { principalId, tenantId, roleIds } = context;
  return { principalId, tenantId, roleIds: [...roleIds], conversationId };
}

export function toolsToShow(
  { policy, context }: PolicyContext,
  agent: Agent,
  names: string[],
): Tool[] {
  return agent.mode === "observe"
    ? names.flatMap((name) => agent.tools.get(name) ?? [])
    : visibleTools(policy, context, agent, names);
}
