/** Approvers are not in the chat, so a request for their approval must be able to wait for them. */

import type { Report } from "../../core/bundle/document/problem.ts";
import { obliges, ToolRules } from "../../core/bundle/validate/gates.ts";
import {
  type AgentPart,
  approversOf,
  type Outline,
  partsOf,
  wrote,
} from "../../core/bundle/validate/outline.ts";
import { hasRuns } from "../../core/policy/agent.ts";
import { DEFAULT_TIMEOUTS } from "../../core/policy/spec.ts";
import { parseDuration } from "../../core/protocol/time.ts";

const SHORT_WAIT_MS = 3_600_000;

export function checkWaits(outline: Outline, report: Report): void {
  const { agents, rules, isTenant } = outline;
  checkEscalations(outline, report);
  if (isTenant) return;
  const needingApprovers = new ToolRules(
    rules.filter(({ spec }) => spec.obligations?.some((it) => it && "approvers" in it)),
  );
  const asking = new ToolRules(rules.filter((rule) => obliges(rule, "requires-approval")));
  const delegates = new Set(agents.flatMap(({ spec }) => spec.delegates ?? []));
  for (const agent of agents) {
    const { spec, path, name } = agent;
    if (wrote(spec, "claimTimeout") && !defers(agent)) {
      const message = "claimTimeout does nothing without deferAfter";
      report.warning("unused_setting", [...path, "claimTimeout"], message, "key");
    }
    if (spec.showMessage && !spec.backend && spec.type !== "mcp-router") {
      const message =
        "showMessage does nothing without backend: the gateway sees no other run's message";
      report.warning("unused_setting", [...path, "showMessage"], message, "key");
    }
    const isOnlyDelegate = delegates.has(name) && !spec.backend && !spec.attach;
    if (spec.mode === "observe" || isOnlyDelegate) continue;
    if (!hasRuns(spec)) {
      const need = findRule(agent, asking, "an approval");
      const message = `${need}, which this router can never get, so such calls are denied; set approvals: inbox`;
      if (need) report.warning("nobody_to_ask", [...path, "type"], message);
      continue;
    }
    const shortfall = findShortfall(agent);
    const need = shortfall && findRule(agent, needingApprovers, "approvers");
    if (!need) continue;
    const at = wrote(spec, "authorizeTimeout") ? [...path, "authorizeTimeout"] : path;
    report.warning("wait_too_short", at, `${need}, but ${shortfall}`, "key");
  }
}

function checkEscalations({ agents, rules }: Outline, report: Report): void {
  const msOf = (duration = ""): number => parseDuration(duration) ?? 0;
  const [longest] = agents
    .map(({ spec }) => spec.authorizeTimeout ?? DEFAULT_TIMEOUTS.authorizeTimeout)
    .sort((a, b) => msOf(b) - msOf(a));
  for (const { spec, path } of rules.flatMap(approversOf)) {
    for (const step of partsOf(spec.escalate, [...path, "escalate"])) {
      if (longest === undefined || msOf(step.spec.after) < msOf(longest)) continue;
      const message = `this step is never reached, since a request expires after ${longest}; raise authorizeTimeout`;
      report.warning("unused_setting", [...step.path, "after"], message);
    }
  }
}

function defers({ spec }: AgentPart): boolean {
  return wrote(spec, "deferAfter") || wrote(spec, "approvals");
}

function findShortfall(agent: AgentPart): string | undefined {
  const { spec } = agent;
  const { authorizeTimeout = DEFAULT_TIMEOUTS.authorizeTimeout } = spec;
  const isShort = (parseDuration(authorizeTimeout) ?? Infinity) < SHORT_WAIT_MS;
  // An agent that forwards the user's token cannot defer.
  const lacksDeferral = !defers(agent) && !spec.backend?.forwardAuthorization;
  if (lacksDeferral) {
    const timeout = isShort ? `, and an authorizeTimeout longer than ${authorizeTimeout}` : "";
    return `the request is denied as soon as its backend stops waiting; set deferAfter${timeout}`;
  }
  return isShort
    ? `the request expires after ${authorizeTimeout}; set an authorizeTimeout of 1h or more`
    : undefined;
}

function findRule(agent: AgentPart, rules: ToolRules, need: string): string | undefined {
  for (const tool of agent.tools) {
    const reach = rules.reaching(agent, tool).find(({ canBeTrue }) => canBeTrue);
    if (reach) return `"${tool.spec.name}" needs ${need} (${reach.rule.spec.id})`;
  }
  return undefined;
}
