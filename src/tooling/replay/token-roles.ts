/** A token's roles are not logged. So a call is tried with every set of them that could matter. */
import type { Expressions } from "../diff/expressions.ts";
import { closureOf } from "../diff/roles.ts";
import { permissionsIn, restrictionsOn } from "../explain/explain.ts";
import type { Scene } from "../explain/scene.ts";

/** Each further kind of role doubles the work. */
const MAX_KINDS = 8;

/** `scenes` are one call under each bundle. Undefined if there are too many sets to try. */
export function possibleRoleSets(
  scenes: readonly Scene[],
  grantedBy: string | undefined,
  expressions: Expressions,
): string[][] | undefined {
  const bearings = scenes.map((scene) => bearingOf(scene, grantedBy, expressions));
  const roles = new Set(scenes.flatMap(({ policy }) => [...policy.bundle.roles.keys()]));
  // Roles that bear on the call alike are interchangeable, so one stands for them all.
  const kinds = new Map<string, string>();
  for (const role of roles) {
    const bearing = bearings.map((of) => of(role));
    if (bearing.flat().length > 0) kinds.set(JSON.stringify(bearing), role);
  }
  if (kinds.size > MAX_KINDS) return undefined;
  return [...kinds.values()].reduce<string[][]>(
    (sets, role) => sets.flatMap((set) => [set, [...set, role]]),
    [[]],
  );
}

function bearingOf(
  scene: Scene,
  grantedBy: string | undefined,
  expressions: Expressions,
): (role: string) => string[] {
  const { bundle } = scene.policy;
  const grants = permissionsIn(scene);
  const conditions = [...grants, ...restrictionsOn(scene).map(({ rule }) => rule)].flatMap(
    ({ when }) => when ?? [],
  );
  const isTested = expressions.roleTest(
    [...conditions, ...bundle.totals.map(({ sum }) => sum)].map((it) => it.source),
  );
  const byRole = Map.groupBy(grants, ({ role }) => role);
  return (role) => {
    const facts = closureOf(bundle, [role]).flatMap((held) => [
      ...(isTested(held) || held === grantedBy ? [`holds ${held}`] : []),
      ...(byRole.get(held) ?? []).map(({ when }) => `may if ${when?.source ?? true}`),
    ]);
    return [...new Set(facts)].sort();
  };
}
