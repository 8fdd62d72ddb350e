import { childrenOf, isLoop } from "../../core/cel/ast.ts";
import {
  ConditionError,
  compileCondition,
  type Expr,
  parseCondition,
  type Scope,
} from "../../core/cel/index.ts";
import { formatTimestamp } from "../../core/cel/time.ts";
import { Timestamp } from "../../core/cel/values.ts";
import { variablesFor } from "../../core/policy/lazy-condition.ts";
import type { Target } from "../../core/policy/rules.ts";
import type { Json } from "../../core/protocol/json.ts";
import type { Finding, Reading } from "./explanation.ts";

/** Every rule may read the same large input, and the account repeats what each one saw. */
const MAX_VALUE_LENGTH = 500;

/** Tests rules against one scope, with the very closures that decide. */
export function examinerOf(scope: Scope): (rule: Target) => Finding {
  const readings = new Map<string, Reading>();

  function read(path: Expr, source: string): Reading {
    const name = source.slice(path.span.offset, path.span.offset + path.span.length);
    const reading = readings.get(name) ?? readingOf(name, compileCondition(path).evaluate(scope));
    readings.set(name, reading);
    return reading;
  }

  return ({ when, resourceType }) => {
    if (!when) return { result: "matches", saw: [] };
    const { source } = when;
    const parsed = parseCondition(source, variablesFor(resourceType));
    const paths = parsed.ok ? pathsIn(parsed.expr, []) : [];
    const saw = [...new Set(paths.map((path) => read(path, source)))];
    const result = when.test(scope);
    return result instanceof ConditionError
      ? { result: "error", when: source, saw, error: result.message }
      : { result: result ? "matches" : "no_match", when: source, saw };
  };
}

/** The longest paths into the scope. One that goes through a loop's variable has no one value. */
function pathsIn(expr: Expr, bound: readonly string[]): Expr[] {
  if (isPath(expr, bound)) return [expr];
  return childrenOf(expr).flatMap((child) =>
    pathsIn(child, isLoop(expr) && child !== expr.range ? [...bound, expr.variable] : bound),
  );
}

function isPath(expr: Expr, bound: readonly string[]): boolean {
  switch (expr.kind) {
    case "variable":
      return !bound.includes(expr.name);
    case "select":
    case "has":
      return isPath(expr.target, bound);
    case "index":
      return isPath(expr.target, bound) && expr.index.kind === "literal";
    default:
      return false;
  }
}

function readingOf(name: string, value: unknown): Reading {
  if (value instanceof ConditionError) return { name, error: value.message };
  if (value instanceof Timestamp) return { name, value: formatTimestamp(value) };
  const json = JSON.stringify(value);
  return json.length > MAX_VALUE_LENGTH
    ? { name, excerpt: json.slice(0, MAX_VALUE_LENGTH).toWellFormed(), length: json.length }
    : { name, value: value as Json };
}
