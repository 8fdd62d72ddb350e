import { walk } from "../cel/ast.ts";
import { parseCondition } from "../cel/index.ts";
import { variablesFor } from "./lazy-condition.ts";
import type { Bundle, RestrictionSpec } from "./spec.ts";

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
