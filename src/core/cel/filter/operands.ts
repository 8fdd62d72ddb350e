import type { AttributeType } from "../../protocol/scope.ts";
import { nearestName } from "../../protocol/text.ts";
import { type Expr, textOf, variablesOf } from "../ast.ts";
import { compile, type LoopVariables } from "../compile.ts";
import { InvalidCondition } from "../source.ts";
import { ConditionError, type Scope, type Value } from "../values.ts";
import { FAILS, type Split } from "./combine.ts";
import type { FilterField } from "./leaves.ts";

/** The type of `id` and of each attribute of a resource type. */
export type FieldTypes = ReadonlyMap<string, AttributeType>;

/** Must be run `withinBudget`. */
export type Planner = (scope: Scope) => Split;

/** What the names mean at one place in a condition. */
export interface PlanContext {
  readonly fields: FieldTypes;
  /** The variables of the loops over known lists around it. */
  readonly cells: LoopVariables;
  /** The variable of the loop over a list attribute around it. */
  readonly item?: string;
  /** How many constructs around it need both its true and its false rows. */
  readonly doublings: number;
}

/** Whether it can be evaluated with no row at hand. */
export function isKnown(expr: Expr, { cells, item }: PlanContext): boolean {
  const read = variablesOf(expr);
  return ["resource", item].every((name) => !name || !read.has(name) || cells.has(name));
}

/** Plans a test against a known operand. If the operand fails, so does the test, on every row. */
export function given(
  operand: Expr,
  place: PlanContext,
  split: (value: Value, scope: Scope) => Split,
): Planner {
  const evaluate = compile(operand, place.cells);
  return (scope) => {
    const value = evaluate(scope);
    return value instanceof ConditionError ? FAILS : split(value, scope);
  };
}

export function isResource(expr: Expr, place: PlanContext): boolean {
  return expr.kind === "variable" && expr.name !== place.item && !isKnown(expr, place);
}

/** The field that an expression reads, if it does nothing else. */
export function fieldIn(expr: Expr, place: PlanContext): FilterField | undefined {
  if (expr.kind === "variable" && expr.name === place.item && !place.cells.has(expr.name)) {
    return { name: expr.name, type: "string" };
  }
  if (expr.kind !== "select" && expr.kind !== "index") return undefined;
  if (!isResource(expr.target, place)) return undefined;
  return fieldNamed(expr.kind === "select" ? expr.field : textOf(expr.index), expr, place);
}

export function fieldNamed(name: string | undefined, at: Expr, place: PlanContext): FilterField {
  if (place.item !== undefined) {
    const advice = "move this test out of the loop";
    throw unfilterable(at, "a loop over a list attribute can test only its own item", advice);
  }
  if (name === undefined) {
    throw unfilterable(at, "the attribute's name is computed", "name it, as in resource.owner");
  }
  const type = place.fields.get(name);
  if (type) return { name, type };
  throw new InvalidCondition(
    `the resource has no attribute "${name}"; ${hintFor(name, place)}`,
    at.span,
  );
}

function hintFor(name: string, { fields }: PlanContext): string {
  if (name === "tenantId") return "the tenant is always checked, so leave this test out";
  const nearest = nearestName(name, fields.keys());
  return nearest ? `did you mean "${nearest}"?` : "declare it under resourceTypes";
}

/** The field that an operand must be, given that it depends on the row. */
export function requireField(
  expr: Expr,
  place: PlanContext,
  ...types: AttributeType[]
): FilterField {
  const field = fieldIn(expr, place);
  if (!field) throw computed(expr);
  if (types.includes(field.type)) return field;
  throw unfilterable(expr, `"${field.name}" is a ${field.type}`, USAGE[field.type]);
}

const USAGE: Readonly<Record<AttributeType, string>> = {
  string: "test it with a comparison, in [...], startsWith, endsWith or contains",
  number: "test it with a comparison or in [...]",
  boolean: "test it by itself, or with ! or ==",
  list: "test it with value in list, exists, all or size(list) == 0",
};

function computed(expr: Expr): InvalidCondition {
  const store = "store the result as an attribute and test that";
  switch (expr.kind) {
    case "variable":
      return unfilterable(expr, "it uses the resource as a whole", "test one of its attributes");
    case "call":
      return unfilterable(expr, `it applies ${expr.name} to the resource`, store);
    case "arithmetic":
    case "negate":
      return unfilterable(expr, "it calculates with an attribute", "calculate on the other side");
    case "list":
      return unfilterable(expr, "it puts attributes in a list", "test each, joined with ||");
    case "conditional":
      return unfilterable(expr, "it chooses a value by row", "put a whole test in each branch");
    case "exists_one":
    case "filter":
    case "map":
      return unfilterable(expr, `${expr.kind} depends on the resource`, "use exists or all");
    default:
      return unfilterable(expr, "it computes a value from the resource", store);
  }
}

export function unfilterable(at: Expr, reason: string, advice: string): InvalidCondition {
  return new InvalidCondition(`this cannot become a row filter, as ${reason}; ${advice}`, at.span);
}
