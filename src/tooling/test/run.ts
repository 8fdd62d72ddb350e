import type { Position } from "../../core/bundle/document/problem.ts";
import type { Policy } from "../../core/policy/compile.ts";
import { scopeOf } from "../../core/policy/scope.ts";
import { ownEntry } from "../../core/protocol/json.ts";
import { outcomeIn } from "../explain/outcome.ts";
import { prepareCase, type TestCase } from "../explain/test-case.ts";
import { compareOutcome, compareRows, type Difference, rowCall } from "./compare.ts";
import type { Coverage } from "./coverage.ts";
import type { CallCase, LocatedTest, RowsCase } from "./read.ts";

export interface Failure extends Difference, Position {
  case: string;
  principal: string;
}

interface CaseContext {
  policy: Policy;
  coverage: Coverage;
  observing: readonly string[];
  nowMs: number;
  name: string;
  principal: TestCase["principal"];
}

/** Pure. Tries every case of a checked test for every principal. */
export function runPolicyTest(
  policy: Policy,
  { test, locate }: LocatedTest,
  coverage: Coverage,
  clockMs: number,
): { passed: number; failures: Failure[] } {
  const { observing, cases } = test;
  const nowMs = test.now === undefined ? clockMs : Date.parse(test.now);
  const principals = Object.entries(test.principals);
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

function tryCall(it: CallCase, trial: CaseContext): Difference | undefined {
  const prepared = prepareCase(trial.policy, { ...it, principal: trial.principal }, trial.nowMs);
  const outcome = outcomeIn(prepared);
  trial.coverage.record(prepared, outcome);
  const mayObserve = trial.observing.some((agent) => agent === prepared.call?.agent.name);
  return compareOutcome(ownEntry(it.expect, trial.name), outcome, mayObserve);
}

function tryRows(it: RowsCase, trial: CaseContext): Difference | undefined {
  const { policy, principal, coverage, nowMs } = trial;
  const preparedCases = it.rows.map((row) =>
    prepareCase(policy, { principal, call: rowCall(it, row), now: it.now }, nowMs),
  );
  for (const prepared of preparedCases) coverage.record(prepared, outcomeIn(prepared));
  const [first] = preparedCases;
  if (!first) throw new Error("a case about rows was read without any");
  const scope = scopeOf(policy, first.context, { ...it.scope, now: first.request.now });
  return compareRows(ownEntry(it.expect, trial.name), scope, it.rows);
}

function titleOf(it: CallCase | RowsCase): string {
  if (it.name !== undefined) return it.name;
  if ("scope" in it) return `${it.scope.action} ${it.scope.resourceType}`;
  const { call } = it;
  if ("tool" in call) return `${call.tool} ${JSON.stringify(call.input)}`;
  return [call.action, call.resource.type, call.resource.id].filter(Boolean).join(" ");
}
