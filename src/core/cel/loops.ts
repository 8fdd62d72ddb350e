import { bodyOf, type Loop } from "./ast.ts";
import { keysOf, spend, stepsPerTurn } from "./budget.ts";
import {
  type CelResult,
  ConditionError,
  type Evaluator,
  isList,
  isMap,
  noOverload,
  notBool,
  type Scope,
  type Value,
} from "./values.ts";

/** Where a loop keeps its variable, so that a turn allocates no scope. */
export interface LoopVariable {
  value: Value;
}

export function itemsOf(loop: Loop, range: CelResult): readonly Value[] | ConditionError {
  if (isList(range) || range instanceof ConditionError) return range;
  return isMap(range) ? keysOf(range) : noOverload(loop.kind, range);
}

/** A loop's compiled parts. A macro with no predicate keeps all items; with no transform, as they are. */
export interface LoopParts {
  readonly cell: LoopVariable;
  readonly range: Evaluator;
  readonly predicate: Evaluator;
  readonly transform: Evaluator;
}

export function compileLoop(loop: Loop, parts: LoopParts): Evaluator {
  const { cell, range, predicate, transform } = parts;
  const steps = stepsPerTurn(bodyOf(loop));
  const accepts = (item: Value, scope: Scope): CelResult => {
    spend(steps);
    cell.value = item;
    return predicate(scope);
  };

  // `all` and `exists` are a chain of && or ||: an item that settles it outweighs any error.
  const settle = (items: readonly Value[], scope: Scope): CelResult => {
    const decisive = loop.kind === "exists";
    let error: ConditionError | undefined;
    for (const item of items) {
      const result = accepts(item, scope);
      if (result === decisive) return decisive;
      if (result !== !decisive) error ??= notBool(result);
    }
    return error ?? !decisive;
  };

  const collect = (items: readonly Value[], scope: Scope): CelResult => {
    const kept: Value[] = [];
    for (const item of items) {
      const result = accepts(item, scope);
      if (result === false) continue;
      const value = result === true ? transform(scope) : notBool(result);
      if (value instanceof ConditionError) return value;
      kept.push(value);
    }
    return loop.kind === "exists_one" ? kept.length === 1 : kept;
  };

  const run = loop.kind === "all" || loop.kind === "exists" ? settle : collect;
  return (scope) => {
    const items = itemsOf(loop, range(scope));
    if (items instanceof ConditionError) return items;
    try {
      return run(items, scope);
    } finally {
      // A condition outlives the call, and must not keep its data alive.
      cell.value = null;
    }
  };
}
