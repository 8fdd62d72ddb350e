import type { Position } from "../../core/bundle/document/problem.ts";
import type { Policy } from "../../core/policy/compile.ts";
import { scopeOf } from "../../core/policy/scope.ts";
import { outcomeIn } from "../explain/outcome.ts";
import { sceneOf } from "../explain/scene.ts";
import type { Situation } from "../explain/situation.ts";
import { compareOutcome } from "./calls.ts";
import type { Coverage } from "./coverage.ts";
import type { Difference } from "./difference.ts";
import type { LocatedTable } from "./read.ts";
import { compareRows, rowCall } from "./rows.ts";
import type { CallCase, RowsCase } from "./table.ts";

export interface Failure extends Difference, Position {
  case: string;
  principal: string;
}

interface Trial {
  policy: Policy;
  coverage: Coverage;
  observing: readonly string[];
  nowMs: number;
  name: string;
  principal: Situation["principal"];
}

/** Pure. Tries every case of a checked table for every principal. */
export function runTable(
  policy: Policy,
  { table, locate }: LocatedTable,
  coverage: Coverage,
  clockMs: number,
): { passed: number; failures: Failure[] } {
  const { observing, cases } = table;
  const nowMs = table.now === undefined ? clockMs : Date.parse(table.now);
  const principals = Object.entries(table.principals);
  const failures = cases.flatMap((it, index) =>
    principals.flatMap(([name, given]): Failure | [] => {
      const principal = { ...given, id: given.id ?? name };
      const trial = { policy, coverage, observing, nowMs, name, principal };
      const difference = "call" in it ? tryCall(it, trial) : tryRows(it, trial);
      if (!difference) return [];
      const position = locate(["cases", index, "expect", name], "key");
      return { ...position, case: titleOf(it), principal: name, ...difference };
    }),
  );
  return { passed: cases.length * principals.length - failures.length, failures };
}

function tryCall(it: CallCase, trial: Trial): Difference | undefined {
  const scene = sceneOf(trial.policy, { ...it, principal: trial.principal }, trial.nowMs);
  const outcome = outcomeIn(scene);
  trial.coverage.record(scene, outcome);
  const mayObserve = trial.observing.some((agent) => agent === scene.call?.agent.name);
  return compareOutcome(expectedOf(it.expect, trial), outcome, mayObserve);
}

function tryRows(it: RowsCase, trial: Trial): Difference | undefined {
  const { policy, principal, coverage, nowMs } = trial;
  const scenes = it.rows.map((row) =>
    sceneOf(policy, { principal, call: rowCall(it, row), now: it.now }, nowMs),
  );
  for (const scene of scenes) coverage.record(scene, outcomeIn(scene));
  const [first] = scenes;
  if (!first) throw new Error("a case about rows was read without any");
  const scope = scopeOf(policy, first.context, { ...it.scope, now: first.request.now });
  return compareRows(expectedOf(it.expect, trial), scope, it.rows);
}

function expectedOf<T>(expect: Record<string, T>, { name }: Trial): T | undefined {
  return Object.hasOwn(expect, name) ? expect[name] : undefined;
}

function titleOf(it: CallCase | RowsCase): string {
  if (it.name !== undefined) return it.name;
  if ("scope" in it) return `${it.scope.action} ${it.scope.resourceType}`;
  const { call } = it;
  if ("tool" in call) return `${call.tool} ${JSON.stringify(call.input)}`;
  return [call.action, call.resource.type, call.resource.id].filter(Boolean).join(" ");
}
