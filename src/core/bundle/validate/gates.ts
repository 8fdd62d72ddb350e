import { hasAuthorize, obliges, ToolRules } from "../../../tooling/lint/reach.ts";
import { ANSWER_PATH_KEYS } from "../../policy/compile-agent.ts";
import type { Report } from "../document/problem.ts";
import { type AgentPart, type Outline, wrote } from "./outline.ts";

/** Each key that is useless alone, the key that it needs, and what would go wrong without it. */
const HALVES = [
  ["authorizeId", "memoryThreadId", "an answer could not name its conversation"],
  ["authorizeId", "authorizeAllow", "an answer could not say yes or no"],
  ["authorizeAllow", "authorizeId", "an answer could not name its call"],
] as const;

/** A gate needs a way to ask and a way to be told, or it could only ever deny. */
export function checkGates({ agents, rules }: Outline, report: Report): void {
  const asking = new ToolRules(rules.filter((rule) => obliges(rule, "requires-approval")));
  for (const agent of agents) {
    const { spec, path } = agent;
    for (const [key, needed, consequence] of HALVES) {
      if (!wrote(spec, key) || wrote(spec, needed)) continue;
      const message = `${key} needs ${needed}: without it ${consequence}`;
      report.error("half_wired_gate", [...path, needed], message);
    }

    const missing = missingHalvesOf(agent);
    const gate = missing.length > 0 ? findGate(withDelegates(agent, agents), asking) : undefined;
    for (const { key, need } of gate ? missing : []) {
      report.error("half_wired_gate", [...path, key], `${gate} needs ${need}`);
    }
  }
}

/** What an agent would have to be given before any of its tools could have a gate. */
export function missingHalvesOf({ spec }: AgentPart): { key: string; need: string }[] {
  const missing = [];
  const takenOverBy = ANSWER_PATH_KEYS.find((key) => wrote(spec, key));
  if (takenOverBy !== undefined && !wrote(spec, "authorizeId")) {
    const need = `authorizeId: setting ${takenOverBy} turns off the default answer headers, so no request could allow a call`;
    missing.push({ key: "authorizeId", need });
  }
  if (spec.emit !== undefined && !spec.emit.includes("tool_authorization")) {
    const need = "tool_authorization in emit: without it nobody would be asked";
    missing.push({ key: "emit", need });
  }
  return missing;
}

/** A delegate's gates are its own, but it asks on the conversation of whoever delegated to it. */
export function withDelegates(agent: AgentPart, agents: readonly AgentPart[]): AgentPart[] {
  const reached = new Set([agent]);
  for (const { spec } of reached) {
    for (const other of agents) if (spec.delegates?.includes(other.name)) reached.add(other);
  }
  return [...reached];
}

function findGate(agents: readonly AgentPart[], asking: ToolRules): string | undefined {
  for (const [agent, tool] of agents.flatMap((a) => a.tools.map((tool) => [a, tool] as const))) {
    const gate = `the gate on "${tool.spec.name}"`;
    if (hasAuthorize(tool)) return gate;
    const reach = asking.reaching(agent, tool).find(({ canBeTrue }) => canBeTrue);
    if (reach) return `${gate} (restriction "${reach.rule.spec.id}")`;
  }
  return undefined;
}
