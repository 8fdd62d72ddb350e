import type { Agent, Tool } from "../policy/agent.ts";
import type { Authority } from "../policy/authority.ts";
import { visibleTools } from "../policy/tools.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { Catalog } from "../protocol/runs.ts";
import type { Step } from "./ledger.ts";
import { addToHistory } from "./memory.ts";
import { reportMiswiring } from "./record.ts";
import { requireOpenRun } from "./runs.ts";

/** Adds to the run's catalog those of `names` that the bundle declares and the policy allows. */
export function discover(
  step: Step,
  runId: string,
  authority: Authority,
  names: string[] | undefined,
  _unguarded?: string[],
): Catalog {
  const { policy, context } = authority;
  const run = requireOpenRun(step, runId);
  const agent = policy.bundle.agents.get(run.agent);
  if (!agent) throw new CountersignError("not_found", `the bundle has no agent "${run.agent}"`);

  const asked = [...new Set(names ?? agent.tools.keys())];
  const shown = toolsToShow(authority, agent, asked);
  const tools = shown.map(({ listing }) => listing);
  const catalog = new Set([...(run.catalog ?? []), ...tools.map(({ name }) => name)]);
  step.ledger.saveRun({ ...run, catalog: [...catalog] });
  // No guard says when a `runsAt` tool runs, so it is taken to have run once it is listed.
  addToHistory(
    step,
    shown.some(({ listing, untrusted }) => untrusted && listing.runsAt),
  );

  const undeclared = asked.filter((name) => !agent.tools.has(name));
  for (const name of undeclared) {
    const reason = `the backend has a tool "${name}" that the bundle lacks; declare it under agents.${agent.name}.tools`;
    reportMiswiring(step, run, name, "undeclared", reason);
  }
  const { principalId, tenantId, roleIds } = context;
  const { conversationId } = run;
  return {
    context: { principalId, tenantId, roleIds: [...roleIds], conversationId },
    tools,
    undeclared,
  };
}

export function toolsToShow({ policy, context }: Authority, agent: Agent, names: string[]): Tool[] {
  return agent.mode === "observe"
    ? names.flatMap((name) => agent.tools.get(name) ?? [])
    : visibleTools(policy, context, agent, names);
}
