import { bodyOf, childrenOf, type Expr, type ExprOf, isLoop, variablesOf } from "./ast.ts";
import { isFree, spend, stepsPerTurn, withinBudget } from "./budget.ts";
import { compile, type LoopVariables } from "./compile.ts";
import { itemsOf, type LoopVariable } from "./loops.ts";
import { type CelResult, ConditionError, type Scope } from "./values.ts";

/** What `test` might return. What is ruled out cannot happen; what is left in may still never. */
export interface PossibleResults {
  readonly canBeTrue: boolean;
  readonly canBeFalse: boolean;
  readonly canFail: boolean;
}

// A set of possible results is a union of these bits.
const TRUE = 1;
const FALSE = 2;
const OTHER_VALUE = 4;
const ERROR = 8;
/** Apart from ERROR because nothing absorbs it. */
const OVER_BUDGET = 16;
const BOOL = TRUE | FALSE;
const VALUE = BOOL | OTHER_VALUE;
const ANYTHING = VALUE | ERROR | OVER_BUDGET;

type Estimator = (scope: Scope) => number;

/** Tells what a condition can come to, whatever the `unknown` variables hold or if they are absent. */
export function compilePartial(
  expr: Expr,
  unknown: readonly string[],
): (scope: Scope) => PossibleResults {
  const run = estimate(expr, unknown, new Map());
  // The estimate follows branches that a real evaluation may skip, so its running out proves little.
  const onceOverBudget = dependsOn(expr, unknown) ? ANYTHING : OVER_BUDGET;
  return (scope) => {
    const result = withinBudget(run, scope);
    const possible = typeof result === "number" ? result : onceOverBudget;
    return {
      canBeTrue: (possible & TRUE) !== 0,
      canBeFalse: (possible & FALSE) !== 0,
      canFail: (possible & ~BOOL) !== 0,
    };
  };
}

function dependsOn(expr: Expr, unknown: readonly string[]): boolean {
  const variables = variablesOf(expr);
  return unknown.some((name) => variables.has(name));
}

function classify(result: CelResult): number {
  if (typeof result === "boolean") return result ? TRUE : FALSE;
  return result instanceof ConditionError ? ERROR : OTHER_VALUE;
}

/** The ways in which an operand that must be a bool can fail. */
function failuresOf(possible: number): number {
  return (possible & (OTHER_VALUE | ERROR) ? ERROR : 0) | (possible & OVER_BUDGET);
}

function estimate(expr: Expr, unknown: readonly string[], cells: LoopVariables): Estimator {
  if (!dependsOn(expr, unknown)) {
    const run = compile(expr, cells);
    return (scope) => classify(run(scope));
  }
  const child = (node: Expr): Estimator => estimate(node, unknown, cells);
  switch (expr.kind) {
    case "not": {
      const operand = child(expr.operand);
      return (scope) => {
        const inner = operand(scope);
        return (inner & TRUE ? FALSE : 0) | (inner & FALSE ? TRUE : 0) | failuresOf(inner);
      };
    }
    case "and":
    case "or": {
      const operands = expr.operands.map(child);
      const decisive = expr.kind === "or" ? TRUE : FALSE;
      return (scope) => chain(operands, decisive, (operand) => operand(scope));
    }
    case "conditional": {
      const [test, ifTrue, ifFalse] = [child(expr.test), child(expr.ifTrue), child(expr.ifFalse)];
      return (scope) => {
        const result = test(scope);
        const taken = (result & TRUE ? ifTrue(scope) : 0) | (result & FALSE ? ifFalse(scope) : 0);
        return taken | failuresOf(result);
      };
    }
    case "all":
    case "exists":
      if (!dependsOn(expr.range, unknown)) return overKnownRange(expr, unknown, cells);
  }
  // Everything else has no value unless each operand has one. A loop's body may never run.
  const operands = (isLoop(expr) ? [expr.range] : childrenOf(expr)).map(child);
  const ownCost = isFree(expr) ? 0 : OVER_BUDGET;
  return (scope) => {
    let failures = ERROR | ownCost;
    for (const operand of operands) {
      const possible = operand(scope);
      failures |= possible & OVER_BUDGET;
      if (!(possible & VALUE)) return failures;
    }
    return VALUE | failures;
  };
}

/** The results of a chain of `||` (where TRUE is decisive) or `&&` (where FALSE is). */
function chain<T>(terms: readonly T[], decisive: number, estimateOf: (term: T) => number): number {
  const neutral = BOOL ^ decisive;
  let settled = 0;
  let open = neutral;
  for (const term of terms) {
    const possible = estimateOf(term);
    settled |= possible & (decisive | OVER_BUDGET);
    open = (possible & neutral ? open : 0) | (failuresOf(possible) & ERROR);
    if (open === 0) break;
  }
  return settled | open;
}

function overKnownRange(
  loop: ExprOf<"all" | "exists" | "exists_one">,
  unknown: readonly string[],
  cells: LoopVariables,
): Estimator {
  const cell: LoopVariable = { value: null };
  const range = compile(loop.range, cells);
  const unshadowed = unknown.filter((name) => name !== loop.variable);
  const predicate = estimate(loop.predicate, unshadowed, new Map(cells).set(loop.variable, cell));
  const steps = stepsPerTurn(bodyOf(loop));
  return (scope) => {
    const items = itemsOf(loop, range(scope));
    if (items instanceof ConditionError) return ERROR;
    const possible = chain(items, loop.kind === "exists" ? TRUE : FALSE, (item) => {
      spend(steps);
      cell.value = item;
      return predicate(scope);
    });
    cell.value = null;
    return possible;
  };
}
