import type { Report } from "../document/problem.ts";
import { type Outline, wrote } from "./outline.ts";

export function checkRestrictions({ rules }: Outline, report: Report): void {
  for (const { kind, spec, path } of rules) {
    const denies = wrote(spec, "deny");
    if (kind !== "restriction" || denies !== wrote(spec, "obligations")) continue;
    const message = denies
      ? "a restriction has either deny or obligations, not both"
      : "a restriction needs either deny, with a reason, or obligations";
    report.error("deny_or_obligations", path, message);
  }
}
