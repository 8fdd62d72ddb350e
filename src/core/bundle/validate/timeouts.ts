import { DEFAULT_TIMEOUTS } from "../../policy/spec.ts";
import { parseDuration } from "../../protocol/time.ts";
import type { Report } from "../document/problem.ts";
import { type Outline, wrote } from "./outline.ts";

export function checkTimeouts({ agents }: Outline, report: Report): void {
  for (const { spec, path } of agents) {
    const { runTimeout, authorizeTimeout } = { ...DEFAULT_TIMEOUTS, ...spec };
    const runMs = parseDuration(runTimeout ?? "");
    const authorizeMs = parseDuration(authorizeTimeout ?? "");
    if (runMs === undefined || authorizeMs === undefined || runMs >= authorizeMs) continue;
    const key = wrote(spec, "runTimeout") ? "runTimeout" : "authorizeTimeout";
    const message = `runTimeout (${runTimeout}) is shorter than authorizeTimeout (${authorizeTimeout}), so a run would end while a person may still answer; change either`;
    report.error("run_timeout_too_short", [...path, key], message);
  }
}
