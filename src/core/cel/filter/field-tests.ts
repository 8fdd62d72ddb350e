import { type Comparison, type Expr, type ExprOf, MIRRORED, textOf } from "../ast.ts";
import { compare, numericOf } from "../compare.ts";
import { negationOf, type Split } from "./combine.ts";
import {
  comparesTo,
  type FilterField,
  hasText,
  holdsItem,
  isEmpty,
  isMemberOf,
  type TextOperator,
  whereverPresent,
} from "./leaves.ts";
import {
  fieldNamed,
  given,
  isKnown,
  isResource,
  type PlanContext,
  type Planner,
  requireField,
  unfilterable,
} from "./operands.ts";
import { present } from "./sets.ts";

export const TEXT_TESTS: ReadonlyMap<string, TextOperator> = new Map([
  ["startsWith", "starts_with"],
  ["endsWith", "ends_with"],
  ["contains", "contains"],
]);

export function planPresence({ name: field }: FilterField): Planner {
  return () => ({ whenTrue: present(field), whenFalse: { op: "absent", field } });
}

export function planComparison(expr: ExprOf<"compare">, place: PlanContext): Planner {
  const [subject, other] = sidesOf(expr, expr.left, expr.right, place);
  const operator = subject === expr.left ? expr.operator : MIRRORED[expr.operator];
  const isEquality = operator === "==" || operator === "!=";
  if (!isEquality) refuseOnItem(expr, place);

  if (subject.kind === "call" && subject.name === "size" && subject.args[0]) {
    refuseOnItem(expr, place);
    return planSize(requireField(subject.args[0], place, "list", "string"), operator, other);
  }
  if (isEquality && other.kind === "list" && other.items.length === 0) {
    const empty = isEmpty(requireField(subject, place, "list"));
    return () => (operator === "==" ? empty : negationOf(empty));
  }
  const field = requireField(subject, place, "string", "number", "boolean");
  return given(other, place, (value) => comparesTo(field, operator, value));
}

function planSize(field: FilterField, operator: Comparison, other: Expr): Planner {
  const limit = other.kind === "literal" ? Number(numericOf(other.value)) : Number.NaN;
  const holdsAt = (size: number): boolean => compare(operator, size, limit) === true;
  const [ifEmpty, otherwise] = [holdsAt(0), holdsAt(1)];
  if (!(limit <= 1) || holdsAt(2) !== otherwise) {
    const advice = "compare it with 0, or store the size as a number attribute";
    throw unfilterable(other, "a filter can tell only whether a size is zero", advice);
  }
  const empty = (): Split => (ifEmpty ? isEmpty(field) : negationOf(isEmpty(field)));
  return ifEmpty === otherwise ? () => whereverPresent(field, ifEmpty) : empty;
}

export function planMembership(expr: ExprOf<"in">, place: PlanContext): Planner {
  const { item, collection } = expr;
  if (isResource(collection, place)) return planPresence(fieldNamed(textOf(item), item, place));
  const [subject, other] = sidesOf(expr, item, collection, place);
  if (subject === collection) {
    const list = requireField(collection, place, "list");
    return given(other, place, (value) => holdsItem(list, value));
  }
  const field = requireField(item, place, "string", "number", "boolean");
  return given(other, place, (value) => isMemberOf(field, value));
}

export function planTextTest(expr: ExprOf<"call">, op: TextOperator, place: PlanContext): Planner {
  const [text, part] = expr.args;
  if (!text || !part || !isKnown(part, place)) {
    const advice = "list the values that should pass, as in resource.path in [...]";
    throw unfilterable(expr, `the argument of ${expr.name} depends on the resource`, advice);
  }
  refuseOnItem(expr, place);
  const field = requireField(text, place, "string");
  return given(part, place, (value) => hasText(field, op, value));
}

/** The operand that depends on the row, then the known one. */
function sidesOf(at: Expr, left: Expr, right: Expr, place: PlanContext): [Expr, Expr] {
  if (isKnown(right, place)) return [left, right];
  if (isKnown(left, place)) return [right, left];
  const advice = "store the answer as a boolean attribute and test that";
  throw unfilterable(at, "both sides depend on the resource", advice);
}

function refuseOnItem(at: Expr, { item }: PlanContext): void {
  if (item === undefined) return;
  const advice = "store what the test looks for as an item or attribute of its own";
  throw unfilterable(at, "a list's items can be tested only with ==, != and in", advice);
}
