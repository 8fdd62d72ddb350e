import type { Expr } from "../../../cel/index.ts";
import type { Report } from "../../document/problem.ts";
import type { Outline } from "../outline.ts";
import { type Site, settledFor, sitesOf, type Target } from "../sites.ts";
import { type Context, type Finding, Inference } from "./infer.ts";
import { Operations } from "./operations.ts";
import { pathOf } from "./reads.ts";
import { NUMERIC_KINDS } from "./type.ts";
import { VariableTypes } from "./variables.ts";

const OPENS_WHEN = {
  permission: true,
  remember: true,
  restriction: false,
  gate: false,
  sum: undefined,
};

/** Types each condition against the bundle's names, its resource types and its tools' schemas. */
export function checkTypes(outline: Outline, report: Report): void {
  const types = new VariableTypes(outline, report);
  const operations = new Operations();

  for (const site of sitesOf(outline)) {
    const { condition, kind, path, targets = [] } = site;
    if (!condition) continue;
    const infer = (context: Context): Inference => {
      const inference = new Inference(condition.source, operations);
      const wanted = kind === "sum" ? NUMERIC_KINDS : (["bool"] as const);
      inference.expect(condition.expr, { ...context, opensWhen: OPENS_WHEN[kind] }, wanted);
      return inference;
    };

    const forAnyTool = infer({ variables: types.forResourceType(site.resourceType) });
    const perTool = (condition.readsTool ? targets : []).map((target) => ({
      target,
      ...infer({ variables: types.forTool(target.tool), settled: (it) => settledFor(target, it) }),
    }));
    const told = new Set(forAnyTool.findings.map(({ at }) => at));
    const findings = [
      ...forAnyTool.findings,
      ...combine(perTool, site).filter(({ at }) => !told.has(at)),
    ].filter(({ at }) => !report.mentions(path, at.span.offset));
    for (const { code, at, message, isError, misspelt } of findings) {
      const hint = misspelt ? report.suggest(misspelt.name, misspelt.known) : "";
      report[isError ? "error" : "warning"](code, path, message + hint, at.span.offset);
    }
  }
}

interface ToolFindings extends Pick<Inference, "findings" | "resolved"> {
  target: Target;
}

/** One finding for each place, however many tools the rule covers. */
function combine(perTool: readonly ToolFindings[], { kind, rule }: Site): Finding[] {
  const all = perTool.flatMap(({ target, findings }) => findings.map((it) => ({ ...it, target })));
  const byPlace: Map<Expr, typeof all> = Map.groupBy(all, ({ at }) => at);
  return [...byPlace].flatMap(([at, group]) => {
    const [first] = group;
    if (!first) return [];
    // A permission that fails on a tool just does not grant it, which is how many pick their tools.
    const copes = first.isGuarded || kind === "permission";
    const suitsAnother = first.isGuarded !== undefined && perTool.some((it) => it.resolved.has(at));
    if (copes && (suitsAnother || (pathOf(at) === "resource.category" && !first.misspelt)))
      return [];
    // A rule without ids may be waiting for a tool that is yet to come.
    const isError =
      (!rule || rule.spec.ids !== undefined) &&
      group.filter((it) => it.isError).length === perTool.length;
    const whose = kind === "gate" || kind === "remember" ? "" : `for "${first.target.name}", `;
    return [{ ...first, isError, message: whose + first.message }];
  });
}
