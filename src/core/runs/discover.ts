import { approvedCallOf } from "../approvals/deferral.ts";
import { createRequestBudget } from "../cel/budget.ts";
import { requireAgent } from "../decisions/caller.ts";
import { type Agent, findTool, type Tool } from "../policy/agent.ts";
import { findPause, type PolicyContext } from "../policy/compile.ts";
import { needsGuard, visibleTools } from "../policy/tools.ts";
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
  const run = requireOpenRun(tx, runId);
  const listing = listTools(policyContext, run.agent, names, unguardedNames);
  noteListing(tx, run, listing);
  const agent = requireAgent(policyContext.policy, run.agent);
  return {
    context: runContextOf(run, policyContext),
    tools: listing.names.flatMap((name) => findTool(agent, name)?.listing ?? []),
    undeclared: listing.undeclared,
    ...(unguardedNames && { unguarded: agent.mode === "observe" ? [] : listing.unguarded }),
    ...(run.resumes && { resume: callsToClaim(tx, run).map(approvedCallOf) }),
  };
}

/** Which of some tools a model is shown. */
export interface ToolListing {
  names: string[];
  undeclared: string[];
  /** Those that need a guard and have none. They are shown only in observe mode. */
  unguarded: string[];
  /** No guard says when a tool runs elsewhere, so an untrusted one is taken to have run once it is shown. */
  isUntrusted: boolean;
}

export function listTools(
  policyContext: PolicyContext,
  agentName: string,
  names: string[] | undefined,
  unguardedNames: string[] | undefined,
): ToolListing {
  const { policy, context } = policyContext;
  const agent = requireAgent(policyContext.policy, agentName);
  const asked = [...new Set(names ?? agent.tools.keys())];
  const lacksGuard = new Set(unguardedNames);
  const runsElsewhere = ({ listing }: Tool): boolean =>
    listing.runsAt !== undefined || lacksGuard.has(listing.name);
  // A call that no guard sees cannot be denied, so a pause hides its tool.
  const allowed = toolsToShow(policyContext, agent, asked).filter(
    (tool) => !(runsElsewhere(tool) && findPause(policyContext, agent.name, tool.id)),
  );
  const budget = createRequestBudget();
  const unguarded = allowed
    .filter(({ listing }) => !listing.runsAt && lacksGuard.has(listing.name))
    .filter((tool) => needsGuard(policy, context, agent, tool, budget));
  const leftOut = new Set(agent.mode === "observe" ? [] : unguarded);
  const shown = allowed.filter((tool) => !leftOut.has(tool));
  return {
    names: shown.map(({ listing }) => listing.name),
    undeclared: asked.filter((name) => !findTool(agent, name)),
    unguarded: unguarded.map(({ listing }) => listing.name),
    isUntrusted: shown.some((tool) => tool.untrusted && runsElsewhere(tool)),
  };
}

/** Adds the shown tools to the run's catalog, and reports those that a mistake keeps out. */
export function noteListing(tx: Transaction, run: Run, listing: ToolListing): void {
  const catalog = new Set([...(run.catalog ?? []), ...listing.names]);
  if (catalog.size !== run.catalog?.length) tx.store.saveRun({ ...run, catalog: [...catalog] });
  addToHistory(tx, listing.isUntrusted);
  for (const name of listing.undeclared) {
    const reason = `the backend has a tool "${name}" that the bundle lacks; declare it under agents.${run.agent}.tools`;
    reportMisconfiguration(tx, run, name, { mistake: "undeclared", reason });
  }
  for (const name of listing.unguarded) {
    const reason = `the policy gates the tool "${name}", but no guard sees its calls; run it in the backend, or remove its gates and set runsAt under agents.${run.agent}.tools`;
    reportMisconfiguration(tx, run, name, { mistake: "unguarded", reason });
  }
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
    ? names.flatMap((name) => findTool(agent, name) ?? [])
    : visibleTools(policy, context, agent, names);
}
