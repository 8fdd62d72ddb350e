/** The one search for values that give conditions a wanted result. Lint, diff and holes all use it. */
import type { Expr } from "../../core/cel/index.ts";

/** The value chosen so far for each unknown, by name. `undefined` means absent. */
export type Assignment = ReadonlyMap<string, unknown>;

/** A test that can be run once each of its unknowns has a value. */
export interface Constraint {
  readonly unknowns: readonly string[];
  /** What one run takes from the meter. */
  readonly cost: number;
  holds(choices: Assignment): boolean;
}

export type Goal = Constraint | { readonly every: boolean; readonly parts: readonly Goal[] };

/** The work that may still be done, roughly in nodes evaluated. */
export interface Meter {
  left: number;
}

/** Gives the values to try for an unknown, in order. */
export interface Domain {
  valuesOf(unknown: string): readonly unknown[];
}

export const allOf = (parts: Goal[]): Goal => ({ every: true, parts });
export const anyOf = (parts: Goal[]): Goal => ({ every: false, parts });

/** The test of a `?:` appears twice in a goal, so nesting them there doubles its size each time. */
const MAX_DOUBLINGS = 5;

/**
 * What it takes for a condition to have the wanted result. An error is neither result.
 * `leaf` gives the goal for each part that is not `!`, `&&`, `||` or `?:`.
 */
export function goalOf(
  expr: Expr,
  wanted: boolean,
  leaf: (expr: Expr, wanted: boolean) => Goal,
  doublings = 0,
): Goal {
  if (expr.kind === "not") return goalOf(expr.operand, !wanted, leaf, doublings);
  if (expr.kind === "and" || expr.kind === "or") {
    const parts = expr.operands.map((operand) => goalOf(operand, wanted, leaf, doublings));
    return { every: (expr.kind === "and") === wanted, parts };
  }
  if (expr.kind !== "conditional" || doublings === MAX_DOUBLINGS) return leaf(expr, wanted);
  const through = (result: boolean, branch: Expr): Goal =>
    allOf([
      goalOf(expr.test, result, leaf, doublings + 1),
      goalOf(branch, wanted, leaf, doublings),
    ]);
  return anyOf([through(true, expr.ifTrue), through(false, expr.ifFalse)]);
}

export function not(goal: Goal): Goal {
  if ("parts" in goal) return { every: !goal.every, parts: goal.parts.map(not) };
  return { ...goal, holds: (choices) => !goal.holds(choices) };
}

export function constraintsOf(goal: Goal): Constraint[] {
  return "parts" in goal ? goal.parts.flatMap(constraintsOf) : [goal];
}

/** What is left of a goal without the constraints that `settle` decides. False if out of work. */
export function simplify(
  goal: Goal,
  settle: (constraint: Constraint) => boolean | undefined,
  meter: Meter,
): Goal | boolean {
  if (meter.left-- <= 0) return false;
  if (!("parts" in goal)) return settle(goal) ?? goal;
  const parts: Goal[] = [];
  for (const part of goal.parts) {
    const rest = simplify(part, settle, meter);
    if (typeof rest !== "boolean") parts.push(rest);
    else if (rest !== goal.every) return rest;
  }
  return parts.length === 0 ? goal.every : { every: goal.every, parts };
}

/** Yields the assignments that meet a goal. It chooses one unknown at a time, and backtracks. */
export function* solve(
  goal: Goal,
  choices: Assignment,
  domain: Domain,
  meter: Meter,
): Generator<Assignment> {
  const rest = simplify(goal, (it) => resultOf(it, choices, meter), meter);
  if (rest === true) yield choices;
  if (typeof rest === "boolean") return;
  const open = constraintsOf(rest);
  const unknown = open[0]?.unknowns.find((name) => !choices.has(name)) as string;
  const affected = open.filter(({ unknowns }) => unknowns.includes(unknown));
  // Many values give the same results. If one of them leads nowhere, so do the others.
  const deadEnds = new Set<string>();
  for (const [index, value] of domain.valuesOf(unknown).entries()) {
    if (meter.left <= 0) return;
    const next = new Map(choices).set(unknown, value);
    const results = affected.map((it) => resultOf(it, next, meter) ?? index).join();
    if (deadEnds.has(results)) continue;
    deadEnds.add(results);
    for (const solution of solve(rest, next, domain, meter)) {
      deadEnds.delete(results);
      yield solution;
    }
  }
}

/** Undefined until each of its unknowns has a value. */
function resultOf(constraint: Constraint, choices: Assignment, meter: Meter): boolean | undefined {
  if (!constraint.unknowns.every((name) => choices.has(name))) return undefined;
  meter.left -= constraint.cost;
  return constraint.holds(choices);
}
