/** A misspelt name would be denied, and so would pass any case that expects a denial. */
import { type Path, type Problem, Report } from "../../core/bundle/document/problem.ts";
import type { Policy } from "../../core/policy/compile.ts";
import { scopeOf } from "../../core/policy/scope.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { prepareCase, requireKnownCall, requireKnownTotals } from "../explain/test-case.ts";
import { rowCall } from "./compare.ts";
import type { CallCase, LocatedTest, RowsCase } from "./read.ts";

const NOBODY = { id: "nobody" };

export function checkPolicyTest(policy: Policy, { test, locate }: LocatedTest): Problem[] {
  const report = new Report(locate);
  const { roles, agents } = policy.bundle;
  const principals = new Set(Object.keys(test.principals));
  for (const [name, principal] of Object.entries(test.principals)) {
    requireAll(report, "role", principal.roles, roles, ["principals", name, "roles"]);
  }
  requireAll(report, "agent", test.observing, agents, ["observing"]);

  for (const [index, it] of test.cases.entries()) {
    const path = ["cases", index];
    for (const name of Object.keys(it.expect).filter((key) => !principals.has(key))) {
      const message = `no principal "${name}"${report.suggest(name, principals)}`;
      report.error("unknown_principal", [...path, "expect", name], message, "key");
    }
    if ("call" in it) checkCall(policy, it, path, report);
    else checkRows(policy, it, path, report);
  }
  return report.problems;
}

function checkCall(policy: Policy, it: CallCase, path: Path, report: Report): void {
  attempt(report, [...path, "totals"], () => requireKnownTotals(policy.bundle, it.totals));
  attempt(report, [...path, "call"], () => {
    requireKnownCall(policy.bundle, it.call);
    prepareCase(policy, { ...it, results: [], principal: NOBODY }, 0);
  });
  if (report.mentions(path)) return;
  attempt(report, [...path, "results"], () => prepareCase(policy, { ...it, principal: NOBODY }, 0));
}

function checkRows(policy: Policy, it: RowsCase, path: Path, report: Report): void {
  const { resourceType: type, action, agent } = it.scope;
  attempt(report, [...path, "scope"], () => {
    requireKnownCall(policy.bundle, { agent, action, resource: { type } });
    scopeOf(policy, { principalId: NOBODY.id, tenantId: "", roleIds: [] }, { ...it.scope, now: 0 });
  });

  const fields = policy.bundle.resourceTypes.get(type)?.fields;
  const ids = new Set<string>();
  for (const [index, row] of it.rows.entries()) {
    const at = [...path, "rows", index];
    if (ids.has(row.id)) report.error("duplicate_row", [...at, "id"], `two rows are "${row.id}"`);
    ids.add(row.id);
    attempt(report, at, () =>
      prepareCase(policy, { principal: NOBODY, call: rowCall(it, row) }, 0),
    );
    for (const name of Object.keys(row.attributes)) {
      if (!fields || fields.has(name)) continue;
      const message = `${type} has no attribute "${name}"${report.suggest(name, fields.keys())}`;
      report.error("unknown_attribute", [...at, "attributes", name], message, "key");
    }
  }
  for (const [name, { rows }] of Object.entries(it.expect)) {
    requireAll(report, "row", rows, ids, [...path, "expect", name]);
  }
}

function requireAll(
  report: Report,
  kind: string,
  names: readonly string[] | undefined,
  known: ReadonlySet<string> | ReadonlyMap<string, unknown>,
  path: Path,
): void {
  for (const [index, name] of (names ?? []).entries()) {
    if (known.has(name)) continue;
    const message = `no ${kind} "${name}"${report.suggest(name, known.keys())}`;
    report.error(`unknown_${kind}`, [...path, index], message);
  }
}

function attempt(report: Report, path: Path, work: () => void): void {
  try {
    work();
  } catch (error) {
    if (!(error instanceof CountersignError)) throw error;
    report.error("invalid_case", path, error.message);
  }
}
