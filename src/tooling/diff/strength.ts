/** Compares rules by how much they do: false does nothing, and true or an error has a strength. */
import type { Expressions } from "../conditions/expressions.ts";
import { allOf, anyOf, constraintsOf, type Goal, not } from "../conditions/search.ts";
import { Solver } from "../conditions/solver.ts";

/** Past this much work the answer is "not proven". */
const MAX_WORK = 1_000_000;

/** A rule's condition, with the rule's strength when that is true and when it fails. */
export interface RuleStrength {
  when: string | undefined;
  ifTrue: number;
  ifError: number;
}

/** Whether one of `rules` could ever do more than all of `others`. Undefined if too costly to tell. */
export function canExceed(
  rules: readonly RuleStrength[],
  others: readonly RuleStrength[],
  expressions: Expressions,
): boolean | undefined {
  // Comparing the text first saves parsing the rules that did not change.
  const changed = unmatched(unmatched(rules, others, String), others, (it) => expressions.key(it));
  const meter = { left: MAX_WORK };
  const solver = new Solver();

  /** What it takes for a rule to have at least this strength. */
  function reaches({ when = "true", ifTrue, ifError }: RuleStrength, level: number): Goal {
    const is = (result: boolean): Goal => solver.goalOf(expressions.parse(when), result);
    if (ifError < level) return ifTrue < level ? anyOf([]) : is(true);
    return ifTrue < level ? not(anyOf([is(true), is(false)])) : not(is(false));
  }
  const unknownsOf = ({ when = "true" }: RuleStrength): string[] =>
    constraintsOf(solver.goalOf(expressions.parse(when), true)).flatMap((it) => it.unknowns);
  const unknowns = new Map(changed.length > 0 ? others.map((it) => [it, unknownsOf(it)]) : []);

  for (const rule of changed) {
    // Leaving out an unrelated rule can only make this one look stronger than it is.
    const own = new Set(unknownsOf(rule));
    const related = [...unknowns].flatMap(([other, names]) =>
      names.length === 0 || names.some((name) => own.has(name)) ? [other] : [],
    );
    meter.left -= others.length;
    for (const level of new Set([rule.ifTrue, rule.ifError].filter((it) => it > 0))) {
      const goal = allOf([reaches(rule, level), ...related.map((it) => not(reaches(it, level)))]);
      const exceeds = solver.isSatisfiable(goal, meter);
      if (exceeds !== false) return exceeds;
    }
  }
  return false;
}

/** The rules for which `others` has none with the same condition and at least the same strength. */
function unmatched(
  rules: readonly RuleStrength[],
  others: readonly RuleStrength[],
  identify: (source: string) => string,
): readonly RuleStrength[] {
  if (rules.length === 0 || others.length === 0) return rules;
  const byCondition = Map.groupBy(others, ({ when = "true" }) => identify(when));
  return rules.filter(
    ({ when = "true", ifTrue, ifError }) =>
      !byCondition.get(identify(when))?.some((it) => it.ifTrue >= ifTrue && it.ifError >= ifError),
  );
}
