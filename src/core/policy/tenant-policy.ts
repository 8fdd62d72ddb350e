import { type Problem, Report } from "../bundle/document/problem.ts";
import { readDocument } from "../bundle/document/read.ts";
import { checkShape } from "../bundle/document/shape.ts";
import { checkTenantRules, lintTenantRules, tenantOutline } from "../bundle/validate/tenant.ts";
import { byteLength } from "../protocol/json.ts";
import { formatBytes, LIMITS } from "../protocol/limits.ts";
import { type AttributeRead, attributeReadsOf } from "./attribute-reads.ts";
import type { Parser } from "./lazy-condition.ts";
import { RuleIndex } from "./rule-index.ts";
import { compileRestriction } from "./rules.ts";
import { type Bundle, type RestrictionSpec, tenantPolicySchema } from "./spec.ts";

/** A tenant's own rules, as stored. It has no way to say a grant, so it cannot widen access. */
export interface TenantPolicy {
  restrictions: RestrictionSpec[];
  /** Recorded by the check, never authored. */
  reads?: AttributeRead[];
}

export type TenantPolicyResult =
  | { ok: true; policy: TenantPolicy; findWarnings(): Problem[] }
  | { ok: false; problems: Problem[] };

/** Reads a tenant policy's YAML or JSON text, and checks it against a bundle that has been checked. */
export function readTenantPolicy(text: string, bundle: Bundle): TenantPolicyResult {
  const document = readDocument(text, LIMITS.tenantPolicyBytes);
  if (!document.ok) return document;

  const report = new Report(document.locate);
  if (byteLength(JSON.stringify(document.value)) > LIMITS.tenantPolicyBytes) {
    const message = `as JSON, with any aliases expanded, the policy is larger than the limit of ${formatBytes(LIMITS.tenantPolicyBytes)}`;
    report.error("too_large", [], message);
    return { ok: false, problems: report.problems };
  }
  const draft = checkShape(tenantPolicySchema, document.value, report);
  const outline = tenantOutline(bundle, draft?.restrictions);
  checkTenantRules(outline, report);
  const { problems } = report;
  if (problems.length > 0) return { ok: false, problems };
  // With nothing reported, nothing was taken out of the draft.
  const { restrictions } = draft as TenantPolicy;
  return {
    ok: true,
    policy: { restrictions, reads: attributeReadsOf(restrictions, bundle) },
    // Even what is an error in a bundle only warns, so a policy that was accepted once still is.
    findWarnings() {
      const lint = new Report(document.locate);
      lintTenantRules(outline, lint);
      return lint.problems.map((problem) => ({ ...problem, severity: "warning" }));
    },
  };
}

/** Each id gets the prefix `tenant:`, which no rule of a bundle can have. */
export function compileTenantPolicy({ restrictions }: TenantPolicy, parser?: Parser): RuleIndex {
  return new RuleIndex(() =>
    restrictions.map((spec) => compileRestriction({ ...spec, id: `tenant:${spec.id}` }, parser)),
  );
}
