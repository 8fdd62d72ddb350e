import { walk } from "../cel/ast.ts";
import { parseCondition } from "../cel/index.ts";
import { type Parser, variablesFor } from "../policy/lazy-condition.ts";
import { compileRestriction, RuleIndex } from "../policy/rules.ts";
import { type Bundle, type RestrictionSpec, tenantPolicySchema } from "../policy/spec.ts";
import { byteLength } from "../protocol/json.ts";
import { formatBytes, LIMITS } from "../protocol/limits.ts";
import { type Locate, type Problem, Report } from "./document/problem.ts";
import { readDocument } from "./document/read.ts";
import { checkShape } from "./document/shape.ts";
import type { Outline } from "./validate/outline.ts";
import { checkTenantRules, tenantOutline } from "./validate/tenant.ts";

/** A tenant's own rules, as stored. It has no way to say a grant, so it cannot widen access. */
export interface TenantPolicy {
  restrictions: RestrictionSpec[];
  /** Recorded by the check, never authored. */
  reads?: AttributeRead[];
}

export type TenantPolicyResult =
  | { ok: true; policy: TenantPolicy; outline: Outline; locate: Locate }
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
  const policy = { restrictions, reads: attributeReadsOf(restrictions, bundle) };
  return { ok: true, policy, outline, locate: document.locate };
}

/** Each id gets the prefix `tenant:`, which no rule of a bundle can have. */
export function compileTenantPolicy({ restrictions }: TenantPolicy, parser?: Parser): RuleIndex {
  return new RuleIndex(() =>
    restrictions.map((spec) => compileRestriction({ ...spec, id: `tenant:${spec.id}` }, parser)),
  );
}

/**
 * An attribute that a rule reads, with the type that it had when the rule was written. CEL finds
 * a number unequal to every string, so after a change of type a denial would silently stop matching.
 */
export interface AttributeRead {
  /** The rule's place in its list. */
  rule: number;
  attribute: string;
  type: string;
}

export function attributeReadsOf(
  rules: readonly RestrictionSpec[],
  bundle: Bundle,
): AttributeRead[] {
  return rules.flatMap((spec, rule) => {
    const declared = Object.entries(bundle.resourceTypes?.[spec.resourceType]?.attributes ?? {});
    const names = declared.length > 0 ? namesUsedBy(spec) : new Set();
    return declared.flatMap(([attribute, type]) =>
      names.has(attribute) ? [{ rule, attribute, type }] : [],
    );
  });
}

/** Why each rule, by its place, that reads an attribute of another type than it did is in doubt. */
export function retypedReads(
  rules: readonly RestrictionSpec[],
  then: readonly AttributeRead[],
  bundle: Bundle,
): Map<number, string> {
  const reasons = new Map<number, string>();
  for (const { rule, attribute, type } of then) {
    const now = bundle.resourceTypes?.[rules[rule]?.resourceType ?? ""]?.attributes?.[attribute];
    if (typeof now !== "string" || now === type) continue;
    reasons.set(rule, `"${attribute}" was a ${type} when this was written, and is now a ${now}`);
  }
  return reasons;
}

function namesUsedBy({ when, resourceType }: RestrictionSpec): Set<unknown> {
  const names = new Set<unknown>();
  const parsed = when === undefined ? undefined : parseCondition(when, variablesFor(resourceType));
  if (!parsed?.ok) return names;
  walk(parsed.expr, (expr) => {
    if (expr.kind !== "select" && expr.kind !== "index") return;
    if (expr.target.kind !== "variable" || expr.target.name !== "resource") return;
    if (expr.kind === "select") names.add(expr.field);
    else if (expr.index.kind === "literal") names.add(expr.index.value);
  });
  return names;
}
