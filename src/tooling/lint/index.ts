/** Reads bundles and tenant policies with warnings: what works, but is probably not what was meant. */
import {
  byPosition,
  type Locate,
  type Problem,
  Report,
} from "../../core/bundle/document/problem.ts";
import { readDocument } from "../../core/bundle/document/read.ts";
import { type BundleResult, readBundleWith } from "../../core/bundle/read.ts";
import {
  readTenantPolicy,
  retypedReads,
  type TenantPolicy,
} from "../../core/bundle/tenant-policy.ts";
import type { Outline } from "../../core/bundle/validate/outline.ts";
import { checkTypes, VariableTypes } from "../../core/bundle/validate/types/index.ts";
import { createRequestBudget, withinRequestBudget } from "../../core/cel/budget.ts";
import { ConditionError } from "../../core/cel/index.ts";
import type { Bundle } from "../../core/policy/spec.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { checkEffects } from "./effects.ts";
import { checkFactUse } from "./facts.ts";
import { checkHoles } from "./holes/index.ts";
import { checkWaits } from "./waits.ts";

/** Reads a bundle's YAML or JSON text, and finds all its errors and warnings at once. */
export function readBundle(text: string): BundleResult {
  return readBundleWith(text, lint);
}

function lint(outline: Outline, report: Report): void {
  const types = new VariableTypes(outline, report);
  checkEffects(outline, types, report);
  checkHoles(outline, types, report);
  checkFactUse(outline, report);
  checkWaits(outline, report);
}

/** Type errors are only warnings here, so that a tenant policy that was accepted once still is. */
export function findTenantWarnings(read: { outline: Outline; locate: Locate }): Problem[] {
  const report = new Report(read.locate);
  const check = (): void => {
    checkTypes(read.outline, report);
    lint(read.outline, report);
  };
  const result = withinRequestBudget(check, createRequestBudget(4 * LIMITS.requestSteps));
  if (result instanceof ConditionError) {
    const message = `these conditions are too costly to check in full, and may go past the limit of ${LIMITS.requestSteps} steps for one request`;
    report.warning("too_costly", ["restrictions"], message, "key");
  }
  return report.problems.map((problem) => ({ ...problem, severity: "warning" }));
}

export interface TenantPolicyReview {
  /** Where it no longer fits the bundle. */
  problems: Problem[];
  warnings: Problem[];
}

/** Checks a stored policy, given with its text, against a bundle that may be newer. */
export function reviewTenantPolicy(
  text: string,
  stored: TenantPolicy,
  bundle: Bundle,
): TenantPolicyReview {
  const document = readDocument(text);
  if (!document.ok) return { problems: document.problems, warnings: [] };
  const report = new Report(document.locate);
  for (const [index, reason] of retypedReads(stored.restrictions, stored.reads ?? [], bundle)) {
    const message = `${reason}; review the condition, and publish the policy again`;
    report.error("retyped_attribute", ["restrictions", index, "when"], message);
  }
  const read = readTenantPolicy(text, bundle);
  const problems = [...report.problems, ...(read.ok ? [] : read.problems)].sort(byPosition);
  return { problems, warnings: read.ok ? findTenantWarnings(read) : [] };
}
