import { hasRuns } from "../../policy/agent.ts";
import { LIMITS } from "../../protocol/limits.ts";
import type { Report } from "../document/problem.ts";
import { type AgentPart, factsOf, type Outline, type ToolPart } from "./outline.ts";

/** A fact that could never be present would make its rules decide as if nothing had been looked up. */
export function checkFacts({ agents, tools }: Outline, report: Report): void {
  const byName = Map.groupBy(tools, ({ spec }) => spec.name ?? "");
  const delegates = new Set(agents.flatMap(({ spec }) => spec.delegates ?? []));
  for (const agent of agents) {
    // An agent and its delegates share a conversation, and so its results.
    const isAlone = !delegates.has(agent.name) && !agent.spec.delegates?.length;
    const sources = isAlone ? Map.groupBy(agent.tools, ({ spec }) => spec.name ?? "") : byName;
    for (const tool of agent.tools) {
      checkDeclaring(agent, tool, report);
      for (const { spec: name, path } of factsOf(tool).flatMap(({ from }) => from)) {
        const found = sources.get(name);
        if (!found) {
          const message = `the agent "${agent.name}" has no tool "${name}"${report.suggest(name, sources.keys())}`;
          report.error("unknown_tool", path, message);
        } else if (found.some(({ spec }) => spec.runsAt)) {
          report.error("unguarded_tool", path, `"${name}" has runsAt, so its results are not seen`);
        }
      }
    }
  }
}

function checkDeclaring(agent: AgentPart, tool: ToolPart, report: Report): void {
  const { length } = factsOf(tool);
  const { name, runsAt } = tool.spec;
  const path = [...tool.path, "facts"];
  if (length === 0) return;
  if (length > LIMITS.declaredFacts) {
    report.error("too_large", path, `a tool has a limit of ${LIMITS.declaredFacts} facts`, "key");
  } else if (runsAt) {
    const message = `"${name}" runs at the ${runsAt}, where no guard sees its calls, so it cannot have facts`;
    report.error("unguarded_tool", path, message, "key");
  } else if (!hasRuns(agent.spec)) {
    const message =
      "an mcp-router has no conversation to keep results in, so its tools cannot have facts, unless it has approvals: inbox";
    report.error("invalid_mcp", path, message, "key");
  }
}
