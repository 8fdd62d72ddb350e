/** What the log shows of a call, and whether a decision needs more than that. */

import type { LazyCondition } from "../../core/policy/lazy-condition.ts";
import { principalOf } from "../../core/policy/principal.ts";
import type { JsonObject } from "../../core/protocol/json.ts";
import { callDigestOf } from "../../core/protocol/tool-input.ts";
import type { Expressions } from "../diff/expressions.ts";
import { overlap } from "../diff/expressions.ts";
import { permissionsIn, restrictionsOn } from "../explain/explain.ts";
import type { Scene } from "../explain/scene.ts";
import type { LoggedCall } from "./logged.ts";

/** Why a call cannot be judged. `mismatch`: the old bundle does not give the verdict in the log. */
export const GAPS = ["input", "facts", "totals", "history", "claims", "roles", "mismatch"] as const;
export type Gap = (typeof GAPS)[number];

export interface Evidence {
  input: JsonObject;
  /** The digest proves that this is all of the input, and that there were no facts. */
  isWhole: boolean;
  paths: string[][];
}

export async function evidenceOf({ tool, fields, inputDigest }: LoggedCall): Promise<Evidence> {
  const known = Object.entries(fields)
    .map(([path, value]) => ({ keys: path.split("."), value }))
    // A path passes through lists, so a list here may stand at any of its keys.
    .filter(({ keys, value }) => keys.length === 1 || !Array.isArray(value));
  const input = assemble(known);
  const isWhole = (await callDigestOf(tool, input)) === inputDigest;
  return { input, isWhole, paths: known.map(({ keys }) => ["input", ...keys]) };
}

function assemble(parts: { keys: string[]; value: JsonObject[string] }[]): JsonObject {
  return Object.fromEntries(
    [...Map.groupBy(parts, ({ keys }) => keys[0])].map(([key, group]) => {
      const whole = group.find(({ keys }) => keys.length === 1);
      return [
        key,
        whole ? whole.value : assemble(group.map((it) => ({ ...it, keys: it.keys.slice(1) }))),
      ];
    }),
  );
}

/** The first thing that a rule on this call reads and that the log lacks. */
export function findGap(
  scene: Scene,
  evidence: Evidence,
  expressions: Expressions,
): Gap | undefined {
  const { policy, context, call } = scene;
  if (!call) return undefined;
  const { name } = call.tool.listing;
  const principal = principalOf(policy, context);
  const grants = permissionsIn(scene, principal.roles);
  if (grants.length === 0) return undefined;

  const gapsIn = ({ source }: LazyCondition): Gap[] =>
    expressions.reads(source).paths.flatMap((path) => gapAt(path, evidence) ?? []);
  const isSettled = (when: LazyCondition): boolean => {
    const outcomes = when.foresee({ principal, resource: call.tool.resource, tool: { name } });
    return Object.values(outcomes).filter(Boolean).length === 1;
  };
  const rules = [
    ...(grants.some(({ when }) => !when) ? [] : grants),
    ...restrictionsOn(scene).map(({ rule }) => rule),
  ];
  const ofRules = rules.flatMap(({ when }) => {
    const gaps = when ? gapsIn(when) : [];
    // Foresight takes the principal as known, which its claims are not.
    return when && gaps.length > 0 && !gaps.includes("claims") && isSettled(when) ? [] : gaps;
  });
  const ofSums = policy.bundle.totals.flatMap(({ tools, sum }) =>
    tools.includes(name) ? gapsIn(sum) : [],
  );
  return [...ofRules, ...ofSums][0];
}

function gapAt(path: string[], { isWhole, paths }: Evidence): Gap | undefined {
  const [root] = path;
  if (overlap(path, ["principal", "claims"])) return "claims";
  if (root === "totals" || root === "history") return root;
  if (isWhole || (root !== "input" && root !== "facts")) return undefined;
  return paths.some((known) => known.length <= path.length && overlap(known, path))
    ? undefined
    : root;
}
