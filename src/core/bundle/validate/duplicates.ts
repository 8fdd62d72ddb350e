import { formatPath, type Path, type Report } from "../document/problem.ts";
import type { Outline } from "./outline.ts";

export function checkDuplicates({ agents, rules }: Outline, report: Report): void {
  for (const agent of agents) {
    const names = agent.tools.map(({ spec, path }) => ({
      name: spec.name,
      path: [...path, "name"],
    }));
    reportRepeats("duplicate_tool", names, report);
  }
  // Decisions and audit events name a restriction by its id alone, so `policies` share the ids.
  const ids = rules
    .filter(({ kind }) => kind === "restriction")
    .map(({ spec, path }) => ({ name: spec.id, path: [...path, "id"] }));
  reportRepeats("duplicate_restriction", ids, report);
}

function reportRepeats(
  code: string,
  names: readonly { name: string | undefined; path: Path }[],
  report: Report,
): void {
  const firstUse = new Map<string, Path>();
  for (const { name, path } of names) {
    if (name === undefined) continue;
    const first = firstUse.get(name);
    if (first) report.error(code, path, `"${name}" is already used at ${formatPath(first)}`);
    else firstUse.set(name, path);
  }
}
