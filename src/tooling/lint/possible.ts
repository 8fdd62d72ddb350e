import { resultFor, type ToolTarget } from "../../core/bundle/validate/outline.ts";
import type { Variables } from "../../core/bundle/validate/types/index.ts";
import { ANY, type Type } from "../../core/bundle/validate/types/type.ts";
import type { Comparison, Expr } from "../../core/cel/ast.ts";
import { pathOf, readOf } from "../../core/cel/ast.ts";
import { withinBudget } from "../../core/cel/budget.ts";
import { compare, numericOf } from "../../core/cel/compare.ts";
import { compileCondition, type Value, variablesOf } from "../../core/cel/index.ts";

/** What is ruled out cannot happen; what is left in may still never. */
export interface Possible {
  canBeTrue: boolean;
  canBeFalse: boolean;
}

// A set of results is a union of these bits. A test that fails has neither.
const TRUE = 1;
const FALSE = 2;
/** Past this many combinations, or values of one field, a condition is taken to go both ways. */
const MAX_CASES = 256;
const MIRRORED = { "<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!=" } as const;

/** A field that is compared with literals, or any other test, which is then true or false. */
interface Unknown {
  type: Type;
  literals: Value[];
  uses: number;
  cases: Value[];
  /** The case being tried. With none, each use may pick its own. */
  chosen?: Value;
}

type Formula = () => number;

/**
 * Whether a condition can be true, and can be false. The literals that a field is compared with
 * cut its values into a few stretches that behave alike, so one value from each tells all.
 */
export function possibleResults(
  condition: { source: string; expr: Expr },
  variables: Variables,
  target?: ToolTarget,
): Possible {
  const unknowns = new Map<string, Unknown>();

  function atom(key: string, type: Type, operator: Comparison, literals: Value[]): Formula {
    const unknown = unknowns.get(key) ?? { type, literals: [], uses: 0, cases: [] };
    unknowns.set(key, unknown);
    unknown.literals.push(...literals);
    unknown.uses++;
    const test = (value: Value): number =>
      anyOf(literals.map((literal) => bitOf(compare(operator, value, literal))));
    let overAllCases: number | undefined;
    return () => {
      if (unknown.chosen !== undefined) return test(unknown.chosen);
      overAllCases ??= unknown.cases.reduce((bits: number, value) => bits | test(value), 0);
      return overAllCases;
    };
  }

  function formulaOf(expr: Expr): Formula {
    if (expr.kind === "not") {
      const operand = formulaOf(expr.operand);
      return () => negated(operand());
    }
    if (expr.kind === "and" || expr.kind === "or") {
      const operands = expr.operands.map(formulaOf);
      if (expr.kind === "or") return () => anyOf(operands.map((operand) => operand()));
      return () => negated(anyOf(operands.map((operand) => negated(operand()))));
    }
    if (expr.kind === "conditional") {
      const [test, ifTrue, ifFalse] = [
        formulaOf(expr.test),
        formulaOf(expr.ifTrue),
        formulaOf(expr.ifFalse),
      ];
      return () => {
        const result = test();
        return (result & TRUE ? ifTrue() : 0) | (result & FALSE ? ifFalse() : 0);
      };
    }
    const known = target ? resultFor(target, expr) : constantOf(expr);
    if (known !== undefined) return () => bitOf(known);

    const { subject, operator, literals } = comparisonOf(expr);
    const path = pathOf(subject);
    if (path && literals) return atom(path, typeAt(subject, variables), operator, literals);
    const { offset, length } = expr.span;
    const text = condition.source.slice(offset, offset + length);
    return atom(`(${text})`, { kinds: ["bool"] }, "==", [true]);
  }

  const formula = formulaOf(condition.expr);
  const all = [...unknowns.values()];
  for (const unknown of all) unknown.cases = casesOf(unknown);
  // An unknown that is used once needs no trying: nothing else has to agree with it.
  const shared = all.filter(({ uses }) => uses > 1);
  const count = shared.reduce((product, { cases }) => product * cases.length, 1);
  const isTooLarge = all.some(({ cases }) => cases.length > MAX_CASES || cases.length === 0);
  const found = isTooLarge
    ? undefined
    : withinBudget(() => search(formula, count > MAX_CASES ? [] : shared), undefined);
  const bits = typeof found === "number" ? found : TRUE | FALSE;
  return { canBeTrue: (bits & TRUE) !== 0, canBeFalse: (bits & FALSE) !== 0 };
}

function search(formula: Formula, [unknown, ...rest]: Unknown[]): number {
  if (!unknown) return formula();
  let bits = 0;
  for (const value of unknown.cases) {
    unknown.chosen = value;
    bits |= search(formula, rest);
    if (bits === (TRUE | FALSE)) break;
  }
  return bits;
}

function bitOf(result: unknown): number {
  return result === true ? TRUE : result === false ? FALSE : 0;
}

function negated(bits: number): number {
  return (bits & TRUE ? FALSE : 0) | (bits & FALSE ? TRUE : 0);
}

function anyOf(operands: number[]): number {
  const canBeTrue = operands.some((bits) => bits & TRUE);
  return (canBeTrue ? TRUE : 0) | (operands.every((bits) => bits & FALSE) ? FALSE : 0);
}

function constantOf(expr: Expr): unknown {
  return variablesOf(expr).size === 0 ? compileCondition(expr).test({}) : undefined;
}

/** A test as "the subject compares so with one of these literals", if it can be put that way. */
function comparisonOf(expr: Expr): { subject: Expr; operator: Comparison; literals?: Value[] } {
  if (expr.kind === "in" && expr.collection.kind === "list") {
    return { subject: expr.item, operator: "==", literals: literalsOf(expr.collection.items) };
  }
  if (expr.kind !== "compare") return { subject: expr, operator: "==", literals: [true] };
  const isMirrored = expr.left.kind === "literal";
  const [subject, other] = isMirrored ? [expr.right, expr.left] : [expr.left, expr.right];
  const operator = isMirrored ? MIRRORED[expr.operator] : expr.operator;
  const literals = literalsOf([other]);
  const isEquality = operator === "==" || operator === "!=";
  const isCut = isEquality || typeof literals?.[0] === "number";
  return { subject, operator, literals: isCut ? literals : undefined };
}

function literalsOf(exprs: readonly Expr[]): Value[] | undefined {
  const values = exprs.flatMap((expr) => (expr.kind === "literal" ? [expr.value] : []));
  if (values.length < exprs.length) return undefined;
  return values.map((value) => (numericOf(value) === undefined ? value : Number(numericOf(value))));
}

function typeAt(expr: Expr, variables: Variables): Type {
  if (expr.kind === "variable") return variables.get(expr.name) ?? ANY;
  const read = readOf(expr);
  const field = read && typeAt(read.target, variables).field?.(read.field);
  return field && "type" in field ? field.type : ANY;
}

function casesOf({ type: { kinds, choices, range }, literals }: Unknown): Value[] {
  if (choices && choices.values.size <= MAX_CASES) return [...choices.values];
  const numbers = literals.filter((literal) => typeof literal === "number");
  const texts = literals.filter((literal) => typeof literal === "string");
  const byKind: Partial<Record<string, Value[]>> = {
    null: [null],
    bool: [true, false],
    double: numbersAround([...numbers, ...(range?.bounds ?? [])]).filter(
      (value) => range?.admits(value) ?? true,
    ),
    string: [...new Set(texts), `${texts.join("")} `],
  };
  // A list stands for whatever equals no literal and has no order.
  return (kinds ?? [...Object.keys(byKind), "list"]).flatMap((kind) => byKind[kind] ?? [[]]);
}

/** Each point, and from each stretch between and beyond them a number, and a whole one. */
function numbersAround(points: number[]): number[] {
  const sorted = [...new Set([0, ...points])].sort((a, b) => a - b);
  const around = sorted.flatMap((point, index) => {
    const next = sorted[index + 1] ?? Math.ceil(point) * 2 + 2;
    return [point, point / 2 + next / 2, Math.floor(point) + 1];
  });
  return [...new Set([Math.floor(sorted[0] ?? 0) * 2 - 1, ...around])];
}
