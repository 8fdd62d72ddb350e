import {
  ConditionError,
  compileCondition,
  parseCondition,
  type Scope,
} from "../../../src/core/cel/index.ts";

export function parsed(source: string, variables: readonly string[]) {
  const result = parseCondition(source, variables);
  if (!result.ok) throw new Error(`${source}: ${result.problems[0]?.message}`);
  return result.expr;
}

/** The condition's value, or `{ error }`. */
export function evaluate(source: string, scope: Scope = {}) {
  const result = compileCondition(parsed(source, Object.keys(scope))).evaluate(scope);
  return result instanceof ConditionError ? { error: result.message } : result;
}
