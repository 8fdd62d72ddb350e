import { type Problem, readBundleWithoutWarnings } from "../../core/bundle/read.ts";
import type { RuleIndex } from "../../core/policy/rule-index.ts";
import type { Bundle } from "../../core/policy/spec.ts";
import { compileTenantPolicy, readTenantPolicy } from "../../core/policy/tenant-policy.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { listProblems } from "../../core/protocol/parse.ts";

/** YAML or JSON text, or the object that it would parse to. */
export type PolicyDocument = string | object;

export function loadBundle(document: PolicyDocument): Bundle {
  const read = readBundleWithoutWarnings(textOf(document));
  if (read.ok) return read.bundle;
  throw invalid("the bundle", read.problems);
}

export function loadTenantPolicy(
  tenantId: string,
  document: PolicyDocument,
  bundle: Bundle,
): RuleIndex {
  const read = readTenantPolicy(textOf(document), bundle);
  if (read.ok) return compileTenantPolicy(read.policy);
  throw invalid(`the policy of the tenant "${tenantId}"`, read.problems);
}

function textOf(document: PolicyDocument): string {
  return typeof document === "string" ? document : JSON.stringify(document);
}

function invalid(what: string, problems: Problem[]): CountersignError {
  const message = `${what} is invalid: ${listProblems(problems)}`;
  return new CountersignError("invalid_policy", message, problems);
}
