/**
 * Can this condition be true? Each condition is reduced to its logic and its comparisons with
 * literals, and every other part becomes an unknown. The search tries one value from each class
 * that the literals tell apart, so a "no" holds for every real request. A "yes" may be too generous.
 */
import { ANY, type Type } from "../../core/bundle/validate/types/type.ts";
import { type Comparison, type Expr, MIRRORED, pathOf, variablesOf } from "../../core/cel/ast.ts";
import { compare, numericOf } from "../../core/cel/compare.ts";
import { compileCondition, type Value } from "../../core/cel/index.ts";
import { keyOf, remembered } from "./expressions.ts";
import { representativesOf } from "./samples.ts";
import {
  allOf,
  anyOf,
  type Constraint,
  constraintsOf,
  type Goal,
  goalOf,
  type Meter,
  simplify,
  solve,
} from "./search.ts";

/** What is known of the requests that the conditions will see. */
export interface Assumptions {
  /** The type of a path, such as `input.amount`. */
  typeOf?(path: Expr): Type;
  /** The result of a test, if it is the same for every request. */
  resultOf?(test: Expr): unknown;
}

export class Solver {
  readonly #assumptions: Assumptions;
  readonly #unknowns = new Map<string, { type: Type; literals: Value[]; values?: unknown[] }>();
  readonly #leaves = new Map<Expr, (wanted: boolean) => Goal>();

  constructor(assumptions: Assumptions = {}) {
    this.#assumptions = assumptions;
  }

  goalOf(condition: Expr, result: boolean): Goal {
    return goalOf(condition, result, (test, wanted) =>
      remembered(this.#leaves, test, () => this.#leafOf(test))(wanted),
    );
  }

  /** Undefined if the meter ran out first. */
  isSatisfiable(goal: Goal, meter: Meter): boolean | undefined {
    const uses = Map.groupBy(constraintsOf(goal), ({ unknowns }) => unknowns[0]);
    // An unknown that is used once needs no search, since nothing else has to agree with it.
    const settle = ({ unknowns: [name = ""], holds }: Constraint): boolean | undefined => {
      const choices = new Map<string, unknown>();
      const canHold = this.valuesOf(name).some(
        (it) => meter.left-- > 0 && holds(choices.set(name, it)),
      );
      return canHold && uses.get(name)?.length !== 1 ? undefined : canHold;
    };
    const rest = simplify(goal, settle, meter);
    const found =
      typeof rest === "boolean" ? rest : !solve(rest, new Map(), this, meter).next().done;
    return found || (meter.left > 0 ? false : undefined);
  }

  valuesOf(name: string): readonly unknown[] {
    const unknown = this.#unknowns.get(name);
    if (!unknown) return [];
    // `undefined` stands for a failure to evaluate.
    unknown.values ??= [...representativesOf(unknown.type, unknown.literals), undefined];
    return unknown.values;
  }

  #leafOf(test: Expr): (wanted: boolean) => Goal {
    const known = (this.#assumptions.resultOf ?? constantOf)(test);
    if (known !== undefined) return (wanted) => (known === wanted ? allOf([]) : anyOf([]));

    const { subject = test, operator, literals = [true] } = comparisonOf(test) ?? {};
    const path = pathOf(subject);
    const name = path ?? keyOf(subject);
    const type = (path && this.#assumptions.typeOf?.(subject)) || ANY;
    const unknown = remembered(this.#unknowns, name, () => ({ type, literals: [] }));
    unknown.literals.push(...literals);
    unknown.values = undefined;

    const listed = new Set<unknown>(literals);
    const resultFor = (value: unknown): unknown => {
      if (value === undefined) return undefined;
      // A field that its type keeps from being a bool is reported by the type check.
      if (!operator) return type.kinds ? value === true : value;
      if (operator === "==" || operator === "!=") return listed.has(value) === (operator === "==");
      return compare(operator, value as Value, literals[0] ?? null);
    };
    return (wanted) => ({
      unknowns: [name],
      cost: 1,
      holds: (choices) => resultFor(choices.get(name)) === wanted,
    });
  }
}

function constantOf(test: Expr): unknown {
  return variablesOf(test).size === 0 ? compileCondition(test).test({}) : undefined;
}

/** A test as "the subject compares so with one of these literals", if it has that form. */
function comparisonOf(
  test: Expr,
): { subject: Expr; operator: Comparison; literals: Value[] } | undefined {
  if (test.kind === "in" && test.collection.kind === "list") {
    const literals = literalsOf(test.collection.items, test.item);
    return literals && { subject: test.item, operator: "==", literals };
  }
  if (test.kind !== "compare") return undefined;
  const isMirrored = test.left.kind === "literal";
  const [subject, other] = isMirrored ? [test.right, test.left] : [test.left, test.right];
  const operator = isMirrored ? MIRRORED[test.operator] : test.operator;
  const literals = literalsOf([other], subject);
  const canSample = operator === "==" || operator === "!=" || typeof literals?.[0] === "number";
  return literals && canSample ? { subject, operator, literals } : undefined;
}

function literalsOf(exprs: readonly Expr[], subject: Expr): Value[] | undefined {
  const values = exprs.flatMap((expr): Value[] => {
    if (expr.kind !== "literal") return [];
    const number = numericOf(expr.value);
    if (typeof number !== "bigint") return [expr.value];
    // A field holds a double, but a computed int may differ from a large literal in its last digit.
    return pathOf(subject) || Number.isSafeInteger(Number(number)) ? [Number(number)] : [];
  });
  return values.length === exprs.length ? values : undefined;
}
