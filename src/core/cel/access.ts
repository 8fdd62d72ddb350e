import { spendOnText } from "./budget.ts";
import { numericOf } from "./compare.ts";
import {
  ConditionError,
  type Evaluator,
  fieldOf,
  isList,
  isMap,
  noOverload,
  type Result,
  typeOf,
  type Value,
} from "./values.ts";

// A computed key or index may have come from the data, so these do not say which it was.
const NO_SUCH_KEY = new ConditionError("no such key");
const OUT_OF_RANGE = new ConditionError("index out of range");

function notAMap(target: Result, field: string): ConditionError {
  return target instanceof ConditionError
    ? target
    : new ConditionError(`cannot read ${field} of ${typeOf(target)}`);
}

export function readVariable(name: string): Evaluator {
  const missing = new ConditionError(`no value for the variable ${name}`);
  // Nearly every gate reads this one, and a named property is read faster than a computed one.
  if (name === "input") return ({ input = missing }) => input as Result;
  return (scope) => {
    const value = scope[name] as Value | undefined;
    return value === undefined ? missing : value;
  };
}

export function readField(target: Evaluator, field: string): Evaluator {
  const missing = new ConditionError(`no such key: ${field}`);
  return (scope) => {
    const map = target(scope);
    if (!isMap(map)) return notAMap(map, field);
    const value = fieldOf(map, field);
    return value === undefined ? missing : value;
  };
}

export function hasField(target: Evaluator, field: string): Evaluator {
  return (scope) => {
    const map = target(scope);
    return isMap(map) ? fieldOf(map, field) !== undefined : notAMap(map, field);
  };
}

export function readIndex(target: Value, index: Value): Result {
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
