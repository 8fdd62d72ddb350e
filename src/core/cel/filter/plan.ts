import { bodyOf, type Expr, type ExprOf } from "../ast.ts";
import { spend, stepsPerTurn, withinBudget } from "../budget.ts";
import { itemsOf, type LoopVariable } from "../loops.ts";
import { type ConditionProblem, InvalidCondition } from "../source.ts";
import { ConditionError, type Scope } from "../values.ts";
import {
  choiceOf,
  conjunctionOf,
  constantSplit,
  decidedIn,
  disjunctionOf,
  FAILS,
  negationOf,
  type Split,
} from "./combine.ts";
import {
  planComparison,
  planMembership,
  planPresence,
  planTextTest,
  TEXT_TESTS,
} from "./field-tests.ts";
import { hasItemWhere, isAmong } from "./leaves.ts";
import {
  type FieldTypes,
  fieldIn,
  fieldNamed,
  given,
  isKnown,
  isResource,
  type PlanContext,
  type Planner,
  requireField,
  unfilterable,
} from "./operands.ts";
import { NEVER } from "./sets.ts";

export type FilterPlan =
  { ok: true; split: (scope: Scope) => Split } | { ok: false; problem: ConditionProblem };

/** Each doubles what lies inside it, so without a limit a filter could grow exponentially. */
const MAX_DOUBLINGS = 2;

/**
 * Prepares a condition for evaluation with `resource` unknown. Whether it can become a filter
 * depends on its form alone, so one that is accepted gives a filter for every scope.
 */
export function planFilter(expr: Expr, fields: FieldTypes): FilterPlan {
  try {
    const planner = plan(expr, { fields, cells: new Map(), doublings: 0 });
    const split = (scope: Scope): Split => {
      const result = withinBudget(planner, scope);
      return result instanceof ConditionError ? FAILS : result;
    };
    return { ok: true, split };
  } catch (error) {
    if (!(error instanceof InvalidCondition)) throw error;
    return { ok: false, problem: { message: error.message, ...error.span } };
  }
}

function plan(expr: Expr, place: PlanContext): Planner {
  if (isKnown(expr, place)) return given(expr, place, constantSplit);
  switch (expr.kind) {
    case "not": {
      const operand = plan(expr.operand, place);
      return (scope) => negationOf(operand(scope));
    }
    case "and":
    case "or": {
      const operands = expr.operands.map((operand) => plan(operand, place));
      const join = expr.kind === "or" ? disjunctionOf : conjunctionOf;
      return (scope) => join(operands.map((operand) => operand(scope)));
    }
    case "conditional": {
      const test = planBothWays(expr.test, place);
      const [ifTrue, ifFalse] = [plan(expr.ifTrue, place), plan(expr.ifFalse, place)];
      return (scope) => choiceOf(test(scope), ifTrue(scope), ifFalse(scope));
    }
    case "compare":
      return planEquivalence(expr, place) ?? planComparison(expr, place);
    case "in":
      return planMembership(expr, place);
    case "all":
    case "exists":
      return (isKnown(expr.range, place) ? planKnownLoop : planListLoop)(expr, place);
    case "has":
      if (isResource(expr.target, place)) return planPresence(fieldNamed(expr.field, expr, place));
      break;
    case "call": {
      const op = TEXT_TESTS.get(expr.name);
      if (op) return planTextTest(expr, op, place);
      if (expr.name !== "matches") break;
      throw unfilterable(expr, "it uses a pattern", "use startsWith, endsWith, contains or in");
    }
  }
  const flag = requireField(expr, place, "boolean");
  return () => isAmong(flag, [true]);
}

/** Plans a test whose true rows and false rows will both appear in each filter around it. */
function planBothWays(test: Expr, place: PlanContext): Planner {
  if (place.doublings === MAX_DOUBLINGS && !isKnown(test, place)) {
    const reason = `tests nest more than ${MAX_DOUBLINGS} deep before a ? or beside an ==`;
    throw unfilterable(test, reason, "write it with &&, || and !");
  }
  return plan(test, { ...place, doublings: place.doublings + 1 });
}

/** `==` or `!=` with a test on one side, and a test or a known value on the other. */
function planEquivalence(expr: ExprOf<"compare">, place: PlanContext): Planner | undefined {
  const { operator, left, right } = expr;
  if (operator !== "==" && operator !== "!=") return undefined;
  const [subject, other] = isKnown(left, place) ? [right, left] : [left, right];
  if (!isTest(subject, place)) return undefined;
  const signed = (equal: Split): Split => (operator === "==" ? equal : negationOf(equal));

  if (isKnown(other, place)) {
    if (fieldIn(subject, place)) return undefined;
    const test = planBothWays(subject, place);
    return given(other, place, (value, scope) => {
      const split = test(scope);
      if (typeof value === "boolean") return signed(value ? split : negationOf(split));
      return signed({ whenTrue: NEVER, whenFalse: decidedIn(split) });
    });
  }
  if (!isTest(other, place)) return undefined;
  const [first, second] = [planBothWays(subject, place), planBothWays(other, place)];
  return (scope) => {
    const split = second(scope);
    return signed(choiceOf(first(scope), split, negationOf(split)));
  };
}

/** Whether its value, if it has one, is a bool. A split cannot tell any other value from a failure. */
function isTest(expr: Expr, place: PlanContext): boolean {
  switch (expr.kind) {
    case "not":
    case "and":
    case "or":
    case "compare":
    case "in":
    case "has":
    case "all":
    case "exists":
      return true;
    case "literal":
      return typeof expr.value === "boolean";
    case "conditional":
      return isTest(expr.ifTrue, place) && isTest(expr.ifFalse, place);
    case "call":
      return TEXT_TESTS.has(expr.name) || expr.name === "matches";
    default:
      return fieldIn(expr, place)?.type === "boolean";
  }
}

type Quantifier = ExprOf<"all" | "exists" | "exists_one">;

function planKnownLoop(loop: Quantifier, place: PlanContext): Planner {
  const cell: LoopVariable = { value: null };
  const cells = new Map(place.cells).set(loop.variable, cell);
  const predicate = plan(loop.predicate, { ...place, cells });
  const steps = stepsPerTurn(bodyOf(loop));
  const join = loop.kind === "exists" ? disjunctionOf : conjunctionOf;
  return given(loop.range, place, (range, scope) => {
    const items = itemsOf(loop, range);
    if (items instanceof ConditionError) return FAILS;
    try {
      return join(
        items.map((item) => {
          spend(steps);
          cell.value = item;
          return predicate(scope);
        }),
      );
    } finally {
      cell.value = null;
    }
  });
}

function planListLoop(loop: Quantifier, place: PlanContext): Planner {
  const list = requireField(loop.range, place, "list");
  const cells = new Map(place.cells);
  cells.delete(loop.variable);
  const predicate = plan(loop.predicate, { ...place, cells, item: loop.variable });
  if (loop.kind === "exists") return (scope) => hasItemWhere(list, predicate(scope));
  return (scope) => negationOf(hasItemWhere(list, negationOf(predicate(scope))));
}
