export { type Expr, type SourceSpan, variablesOf } from "./ast.ts";
export { type Condition, compileCondition } from "./compile.ts";
export { type ParsedCondition, parseCondition } from "./parse.ts";
export { compilePartial, type PossibleResults } from "./partial.ts";
export type { ConditionProblem } from "./source.ts";
export { ConditionError, type Scope, type Timestamp, timestampOf, type Value } from "./values.ts";
