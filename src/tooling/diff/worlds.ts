/**
 * Compares conditions by trying them. Each is cut down to its logic and its comparisons with
 * constants; whatever else it holds becomes an unknown. The real evaluator then runs on a value from
 * every class that those constants tell apart, so what no such world shows, no real request does.
 */
import { compileCondition, type Expr, type Scope } from "../../core/cel/index.ts";
import type { CelScalar } from "../../core/cel/values.ts";
import { type Expressions, keyOf, remembered } from "../conditions/expressions.ts";

/** Past this many evaluations the answer is "not proven". */
const MAX_EVALUATIONS = 50_000;

/** A rule's condition, and how much the rule does when it holds and when it fails. False does nothing. */
export interface WeightedCondition {
  when: string | undefined;
  ifTrue: number;
  ifError: number;
}

type Unknowns = Map<string, Set<CelScalar>>;
type Sample = Scope[string];

/** Whether one of `rules` could ever do more than all of `others`. Undefined if too costly to tell. */
export function canExceed(
  rules: readonly WeightedCondition[],
  others: readonly WeightedCondition[],
  expressions: Expressions,
): boolean | undefined {
  const budget = { left: MAX_EVALUATIONS };
  let answer: false | undefined = false;
  const unmatched = lessTwins(lessTwins(rules, others, String), others, (it) =>
    expressions.key(it),
  );
  for (const rule of unmatched) {
    const exceeds = budget.left > 0 ? search(rule, others, expressions, budget) : undefined;
    if (exceeds) return true;
    if (exceeds === undefined) answer = undefined;
  }
  return answer;
}

function lessTwins(
  rules: readonly WeightedCondition[],
  others: readonly WeightedCondition[],
  identify: (source: string) => string,
): readonly WeightedCondition[] {
  if (rules.length === 0 || others.length === 0) return rules;
  const byCondition = Map.groupBy(others, ({ when = "true" }) => identify(when));
  return rules.filter(
    ({ when = "true", ifTrue, ifError }) =>
      !byCondition.get(identify(when))?.some((it) => it.ifTrue >= ifTrue && it.ifError >= ifError),
  );
}

function search(
  rule: WeightedCondition,
  others: readonly WeightedCondition[],
  expressions: Expressions,
  budget: { left: number },
): boolean | undefined {
  const outline = (
    force: WeightedCondition,
  ): { force: WeightedCondition; unknowns: Unknowns; expr: Expr } => {
    const unknowns: Unknowns = new Map();
    return { force, unknowns, expr: abstract(expressions.parse(force.when ?? "true"), unknowns) };
  };
  const own = outline(rule);
  // Leaving a rival out can only make the rule look stronger than it is.
  const rivals = others
    .map(outline)
    .filter(
      ({ unknowns }) =>
        unknowns.size === 0 || [...unknowns.keys()].some((it) => own.unknowns.has(it)),
    );
  const constants = Map.groupBy(
    [own, ...rivals].flatMap((it) => [...it.unknowns]),
    ([name]) => name,
  );
  const axes = [...constants].map(([name, all]) => ({
    name,
    samples: samplesAround(all.flatMap(([, values]) => [...values])),
  }));
  const worlds = axes.reduce((count, { samples }) => count * samples.length, 1);
  budget.left -= worlds * (rivals.length + 1) + others.length;
  if (budget.left < 0) return undefined;

  const strength = strengthOf(own);
  const rivalStrengths = rivals.map(strengthOf);
  const exceedsIn = (scope: Scope, depth: number): boolean => {
    const axis = axes[depth];
    if (axis) return axis.samples.some((it) => exceedsIn({ ...scope, [axis.name]: it }, depth + 1));
    const level = strength(scope);
    return level > 0 && rivalStrengths.every((rival) => rival(scope) < level);
  };
  return exceedsIn({}, 0);
}

function strengthOf({
  force,
  expr,
}: {
  force: WeightedCondition;
  expr: Expr;
}): (scope: Scope) => number {
  const condition = compileCondition(expr);
  return (scope) => {
    const result = condition.test(scope);
    if (typeof result !== "boolean") return force.ifError;
    return result ? force.ifTrue : 0;
  };
}

function abstract(expr: Expr, unknowns: Unknowns): Expr {
  const unknown = (part: Expr, constants: CelScalar[]): Expr => {
    const name = keyOf(part);
    const known = remembered(unknowns, name, () => new Set<CelScalar>());
    for (const constant of constants) known.add(constant);
    return { kind: "variable", name, span: part.span };
  };
  switch (expr.kind) {
    case "literal":
      return expr;
    case "not":
      return { ...expr, operand: abstract(expr.operand, unknowns) };
    case "and":
    case "or":
      return { ...expr, operands: expr.operands.map((it) => abstract(it, unknowns)) };
    case "compare": {
      const isOrdering = expr.operator !== "==" && expr.operator !== "!=";
      const [left, right] = [expr.left, expr.right].map((it) => constantOf(it, isOrdering));
      if (right !== undefined) return { ...expr, left: unknown(expr.left, [right]) };
      if (left !== undefined) return { ...expr, right: unknown(expr.right, [left]) };
      break;
    }
    case "in": {
      if (expr.collection.kind !== "list") break;
      const items = expr.collection.items.map((it) => constantOf(it, false));
      if (items.every((it) => it !== undefined))
        return { ...expr, item: unknown(expr.item, items) };
    }
  }
  return unknown(expr, [true, false]);
}

/** A constant that `samplesAround` can surround. */
function constantOf(expr: Expr, mustBeNumber: boolean): CelScalar | undefined {
  if (expr.kind !== "literal") return undefined;
  const { value } = expr;
  if (typeof value !== "number" && typeof value !== "bigint")
    return mustBeNumber ? undefined : value;
  return Math.abs(Number(value)) <= Number.MAX_SAFE_INTEGER ? Number(value) : undefined;
}

/** Undefined is a failure to evaluate, and the list is a value of some other type. */
function samplesAround(constants: readonly CelScalar[]): Sample[] {
  const distinct = [...new Set(constants)];
  const numbers = distinct.filter((it) => typeof it === "number").sort((a, b) => a - b);
  const between = numbers.map((it, index) => (it + (numbers[index + 1] ?? Infinity)) / 2);
  const beyond = numbers.length > 0 ? [-Infinity, Number.NaN] : [];
  return [undefined, [], ...distinct, ...between, ...beyond];
}
