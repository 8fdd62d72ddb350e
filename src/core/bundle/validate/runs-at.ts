import { hasAuthorize, obliges, type Reach, ToolRules } from "../../../tooling/lint/reach.ts";
import { formatPath, type Report } from "../document/problem.ts";
import type { Outline } from "./outline.ts";

/** No guard sees the calls of a `runsAt` tool, so listing or hiding it is all that a policy can do. */
export function checkRunsAt({ agents, tools, rules }: Outline, report: Report): void {
  if (!tools.some(({ spec }) => spec.runsAt)) return;
  const toolRules = new ToolRules(rules);
  for (const agent of agents) {
    for (const tool of agent.tools) {
      const { name, runsAt } = tool.spec;
      if (!runsAt) continue;
      const because = `"${name}" runs at the ${runsAt}, where no guard sees its calls`;
      if (hasAuthorize(tool)) {
        report.error(
          "unguarded_tool",
          [...tool.path, "authorize"],
          `${because}, so it cannot have a gate`,
        );
      }
      for (const reach of toolRules.reaching(agent, tool)) {
        const need = needOf(reach);
        if (!need) continue;
        const message = `${because}, but ${formatPath(reach.rule.path)} ${need}; narrow that rule with ids`;
        report.error("unguarded_tool", [...tool.path, "runsAt"], message);
        // One rule for each tool, or the report could grow with rules times tools.
        break;
      }
    }
  }
}

/** What a rule would need a guard for, if anything. */
export function needOf({
  rule,
  readsCall,
  canBeTrue,
  canBeFalse,
  canFail,
}: Reach): string | undefined {
  if (canBeTrue && obliges(rule, "requires-approval")) return "can require approval for it";
  if (canBeTrue && obliges(rule, "redact")) return "can redact its output";
  const [canPass, canStop] =
    rule.kind === "permission" ? [canBeTrue, canBeFalse] : [canBeFalse, canBeTrue];
  const varies = readsCall && canPass && (canStop || canFail);
  return varies ? "depends on a call's input, id or time" : undefined;
}
