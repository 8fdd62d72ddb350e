/** Who holds which role. What a role itself permits is compared with the other rules. */
import type { CompiledBundle } from "../../core/policy/compile.ts";
import { about, type Change, type Finding, finding, paired, without } from "./change.ts";

const TESTED = "which a condition tests, so a restriction may stop applying";

/** The roles, and all that they inherit. */
export function closureOf({ roles }: CompiledBundle, held: readonly string[]): string[] {
  const reached = new Set(held.filter((role) => roles.has(role)));
  for (const role of reached) for (const parent of roles.get(role) ?? []) reached.add(parent);
  return [...reached];
}

export function diffRoles(
  was: CompiledBundle,
  now: CompiledBundle,
  isTested: (role: string) => boolean,
): Change[] {
  /** Only changed links are followed: an heir's gain is told once, at the role that it inherits. */
  function links(old: readonly string[], fresh: readonly string[], verb: string): Finding[] {
    const [added, removed] = [without(fresh, old), without(old, fresh)];
    if (added.length + removed.length === 0) return [];
    const gained = without(closureOf(now, added), closureOf(was, old));
    const lost = without(closureOf(was, removed), closureOf(now, fresh));
    return [
      ...gained.flatMap((role) =>
        finding("widens", `now ${verb} ${role}, with all that it may do and approve`),
      ),
      ...lost.flatMap((role) =>
        isTested(role)
          ? finding("may_widen", `no longer ${verb} ${role}, ${TESTED}`)
          : finding("narrows", `no longer ${verb} ${role}`),
      ),
    ];
  }

  return [
    ...about(
      "everybody (defaultRoles)",
      links(was.defaultRoles, now.defaultRoles, "holds the role"),
    ),
    ...paired(was.roles, now.roles).flatMap(([role, old, fresh]) =>
      about(`role ${role}`, [
        ...(old && fresh ? [] : existence(fresh !== undefined, isTested(role))),
        ...links(old ?? [], fresh ?? [], "inherits"),
      ]),
    ),
  ];
}

/** A token's or a membership's role is ignored while the bundle lacks it. */
function existence(isNew: boolean, isTested: boolean): Finding[] {
  const happened = isNew ? "is new" : "is removed";
  if (isTested) return finding("may_widen", `${happened}, and a condition tests who holds it`);
  return finding(isNew ? "other" : "narrows", happened);
}
