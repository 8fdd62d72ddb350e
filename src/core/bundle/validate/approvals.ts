import type { Report } from "../document/problem.ts";
import { type Outline, partsOf } from "./outline.ts";

/** Only a tool's call can wait for a person, and only a guard can change what runs. */
export function checkApprovals({ tools, rules }: Outline, report: Report): void {
  for (const { spec, path } of tools) {
    for (const key of ["editable", "remember"] as const) {
      if (!spec.runsAt || !spec[key]) continue;
      const message = `"${spec.name}" runs at the ${spec.runsAt}, where nobody is asked about its calls, so it cannot have ${key}`;
      report.error("unguarded_tool", [...path, key], message);
    }
  }
  for (const { spec, path } of rules) {
    for (const obligation of partsOf(spec.obligations, [...path, "obligations"])) {
      if (spec.resourceType === "tool" || !("approvers" in obligation.spec)) continue;
      const message = "approvers can be asked only about a tool's call";
      report.error("approvers_without_call", [...obligation.path, "approvers"], message);
    }
  }
}

/** A total that counts a tool whose calls nobody sees would always be too low. */
export function checkTotals({ bundle, tools }: Outline, report: Report): void {
  const unseen = new Set(tools.flatMap(({ spec }) => (spec.runsAt ? [spec.name] : [])));
  for (const [name, total] of Object.entries(bundle.totals ?? {})) {
    for (const { spec: tool, path } of partsOf(total?.tools, ["totals", name, "tools"])) {
      if (!unseen.has(tool)) continue;
      report.error("unguarded_tool", path, `"${tool}" has runsAt, so its calls cannot be counted`);
    }
  }
}
