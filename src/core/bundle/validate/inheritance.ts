import type { Report } from "../document/problem.ts";
import type { Outline } from "./outline.ts";

const MAX_ROLES_SHOWN = 8;

/** Reports each `inherits` entry that closes a cycle. It keeps its own stack, as chains can be long. */
export function checkInheritance({ bundle }: Outline, report: Report): void {
  const roles = new Map(Object.entries(bundle.roles ?? {}));
  const finished = new Set<string>();
  for (const start of roles.keys()) {
    if (finished.has(start)) continue;
    const trail = [{ role: start, next: 0 }];
    const depthOf = new Map([[start, 0]]);
    for (let step = trail.at(-1); step; step = trail.at(-1)) {
      const parents = roles.get(step.role)?.inherits ?? [];
      const index = step.next++;
      if (index >= parents.length) {
        finished.add(step.role);
        trail.pop();
        continue;
      }
      const parent = parents[index];
      if (parent === undefined || finished.has(parent)) continue;
      const depth = depthOf.get(parent);
      if (depth === undefined) {
        depthOf.set(parent, trail.length);
        trail.push({ role: parent, next: 0 });
        continue;
      }
      const shown = trail.slice(depth, depth + MAX_ROLES_SHOWN).map(({ role }) => role);
      if (trail.length - depth > MAX_ROLES_SHOWN) shown.push("…");
      const message = `roles inherit in a cycle: ${[...shown, parent].join(" → ")}`;
      report.error("inheritance_cycle", ["roles", step.role, "inherits", index], message);
    }
  }
}
