import { calculate, negate } from "./arithmetic.ts";
import type { Comparison, Expr, ExprOf } from "./ast.ts";
import { spendOnText, withinBudget } from "./budget.ts";
import { compare, isIn, numericOf } from "./compare.ts";
import { BUILTINS, CONVERSIONS } from "./functions.ts";
import { compileLoop, type LoopVariable } from "./loops.ts";
import { matchesLiteral } from "./regex.ts";
import {
  type CelResult,
  ConditionError,
  type Evaluator,
  fieldOf,
  isList,
  isMap,
  noOverload,
  notBool,
  type Scope,
  typeOf,
  type Value,
} from "./values.ts";

export interface Condition {
  /** A result that is not a bool is an error too. */
  test(scope: Scope): boolean | ConditionError;
  evaluate(scope: Scope): Value | ConditionError;
}

/** The loop variables in reach, by name. */
export type LoopVariables = ReadonlyMap<string, LoopVariable>;

const BAD_KEY = new ConditionError("a map's keys must be strings, and all different");

export function compileCondition(expr: Expr): Condition {
  const run = compile(expr, new Map());
  return {
    evaluate: (scope) => withinBudget(run, scope),
    test: (scope) => {
      const result = withinBudget(run, scope);
      return typeof result === "boolean" ? result : notBool(result);
    },
  };
}

/** The closure that it returns must be run `withinBudget`. */
export function compile(expr: Expr, cells: LoopVariables): Evaluator {
  const constant = constantOf(expr);
  if (constant !== undefined) return () => constant;
  const child = (node: Expr): Evaluator => compile(node, cells);
  switch (expr.kind) {
    case "literal":
      return () => expr.value;
    case "variable": {
      const cell = cells.get(expr.name);
      return cell ? () => cell.value : readVariable(expr.name);
    }
    case "select":
      return readField(child(expr.target), expr.field);
    case "has":
      return hasField(child(expr.target), expr.field);
    case "index":
      return expr.index.kind === "literal" && typeof expr.index.value === "string"
        ? readField(child(expr.target), expr.index.value)
        : binary(child(expr.target), child(expr.index), readIndex);
    case "list":
      return list(expr.items.map(child));
    case "object":
      return object(expr.entries.map(({ key, value }) => [child(key), child(value)]));
    case "not": {
      const operand = child(expr.operand);
      return (scope) => {
        const value = operand(scope);
        return typeof value === "boolean" ? !value : notBool(value);
      };
    }
    case "negate":
      return binary(child(expr.operand), () => null, negate);
    case "and":
    case "or":
      return logic(expr.operands.map(child), expr.kind === "or");
    case "conditional": {
      const [test, ifTrue, ifFalse] = [child(expr.test), child(expr.ifTrue), child(expr.ifFalse)];
      return (scope) => {
        const result = test(scope);
        if (typeof result !== "boolean") return notBool(result);
        return result ? ifTrue(scope) : ifFalse(scope);
      };
    }
    case "compare": {
      const { operator, left, right } = expr;
      return right.kind === "literal"
        ? compareWithConstant(operator, child(left), right.value)
        : binary(child(left), child(right), (a, b) => compare(operator, a, b));
    }
    case "arithmetic":
      return binary(child(expr.left), child(expr.right), (a, b) => calculate(expr.operator, a, b));
    case "in":
      return binary(child(expr.item), child(expr.collection), isIn);
    case "call":
      return call(expr, expr.args.map(child));
    default: {
      const cell: LoopVariable = { value: null };
      const inner = new Map(cells).set(expr.variable, cell);
      return compileLoop(expr, {
        cell,
        range: child(expr.range),
        predicate: expr.predicate ? compile(expr.predicate, inner) : () => true,
        transform: expr.kind === "map" ? compile(expr.transform, inner) : () => cell.value,
      });
    }
  }
}

/** The value of what is a literal in all but name: `["a", "b"]`, `duration("1h")`. */
function constantOf(expr: Expr): Value | undefined {
  if (expr.kind === "literal") return expr.value;
  if (expr.kind === "list") {
    const items = expr.items.map(constantOf);
    return items.every((item) => item !== undefined) ? items : undefined;
  }
  if (expr.kind !== "call" || expr.args[0]?.kind !== "literal") return undefined;
  const convert = CONVERSIONS[expr.name];
  const result = convert && withinBudget(convert, expr.args[0].value);
  return result instanceof ConditionError ? undefined : result;
}

function binary(
  left: Evaluator,
  right: Evaluator,
  apply: (a: Value, b: Value) => CelResult,
): Evaluator {
  return (scope) => {
    const a = left(scope);
    if (a instanceof ConditionError) return a;
    const b = right(scope);
    return b instanceof ConditionError ? b : apply(a, b);
  };
}

/** An operand that settles the result outweighs an error, on whichever side it stands. */
function logic(operands: readonly Evaluator[], decisive: boolean): Evaluator {
  const neutral = !decisive;
  return (scope) => {
    let error: ConditionError | undefined;
    for (const operand of operands) {
      const value = operand(scope);
      if (value === decisive) return decisive;
      if (value !== neutral) error ??= notBool(value);
    }
    return error ?? neutral;
  };
}

/** Most gates are this shape, so a JSON number against a number skips the general rules. */
function compareWithConstant(operator: Comparison, left: Evaluator, constant: Value): Evaluator {
  const limit = Number(numericOf(constant));
  const below = compare(operator, -1, 0);
  const at = compare(operator, 0, 0);
  const above = compare(operator, 1, 0);
  return (scope) => {
    const value = left(scope);
    if (typeof value === "number") {
      if (value < limit) return below;
      if (value > limit) return above;
      if (value === limit) return at;
    }
    return value instanceof ConditionError ? value : compare(operator, value, constant);
  };
}

function list(items: readonly Evaluator[]): (scope: Scope) => Value[] | ConditionError {
  return (scope) => {
    const values: Value[] = [];
    for (const item of items) {
      const value = item(scope);
      if (value instanceof ConditionError) return value;
      values.push(value);
    }
    return values;
  };
}

function object(entries: readonly (readonly [Evaluator, Evaluator])[]): Evaluator {
  return (scope) => {
    // With no prototype, `__proto__` is a key like any other.
    const map: Record<string, Value> = Object.create(null);
    for (const [keyOf, itemOf] of entries) {
      const key = keyOf(scope);
      if (typeof key !== "string") return key instanceof ConditionError ? key : BAD_KEY;
      spendOnText(key.length);
      if (key in map) return BAD_KEY;
      const value = itemOf(scope);
      if (value instanceof ConditionError) return value;
      map[key] = value;
    }
    return map;
  };
}

function call({ name, args: [, pattern] }: ExprOf<"call">, args: readonly Evaluator[]): Evaluator {
  const run =
    name === "matches" && pattern?.kind === "literal" && typeof pattern.value === "string"
      ? matchesLiteral(pattern.value)
      : BUILTINS.get(name)?.run;
  const [first, second, third, fourth] = args;
  if (!run || !first) return () => new ConditionError(`no function ${name}`);
  return (scope) => {
    const a = first(scope);
    if (a instanceof ConditionError) return a;
    const b = second?.(scope);
    if (b instanceof ConditionError) return b;
    const c = third?.(scope);
    if (c instanceof ConditionError) return c;
    const d = fourth?.(scope);
    if (d instanceof ConditionError) return d;
    const result = run(a, b, c, d);
    if (result !== undefined) return result;
    return noOverload(name, ...[a, b, c, d].filter((arg) => arg !== undefined));
  };
}

// A computed key or index may have come from the data, so these do not say which it was.
const NO_SUCH_KEY = new ConditionError("no such key");
const OUT_OF_RANGE = new ConditionError("index out of range");

function notAMap(target: CelResult, field: string): ConditionError {
  return target instanceof ConditionError
    ? target
    : new ConditionError(`cannot read ${field} of ${typeOf(target)}`);
}

function readVariable(name: string): Evaluator {
  const missing = new ConditionError(`no value for the variable ${name}`);
  // Nearly every gate reads this one, and a named property is read faster than a computed one.
  if (name === "input") return ({ input = missing }) => input as CelResult;
  return (scope) => {
    const value = scope[name] as Value | undefined;
    return value === undefined ? missing : value;
  };
}

function readField(target: Evaluator, field: string): Evaluator {
  const missing = new ConditionError(`no such key: ${field}`);
  return (scope) => {
    const map = target(scope);
    if (!isMap(map)) return notAMap(map, field);
    const value = fieldOf(map, field);
    return value === undefined ? missing : value;
  };
}

function hasField(target: Evaluator, field: string): Evaluator {
  return (scope) => {
    const map = target(scope);
    return isMap(map) ? fieldOf(map, field) !== undefined : notAMap(map, field);
  };
}

function readIndex(target: Value, index: Value): CelResult {
  if (isMap(target)) {
    if (typeof index !== "string") return NO_SUCH_KEY;
    spendOnText(index.length);
    const value = fieldOf(target, index);
    return value === undefined ? NO_SUCH_KEY : value;
  }
  const position = numericOf(index);
  if (!isList(target) || position === undefined) return noOverload("[]", target, index);
  const item = target[Number(position)];
  return item === undefined ? OUT_OF_RANGE : item;
}
