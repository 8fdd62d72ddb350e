import { parse } from "@bufbuild/cel";
import { suggestionFor } from "../protocol/text.ts";
import { type Expr, type ExprOf, walk } from "./ast.ts";
import { withinBudget } from "./budget.ts";
import { BUILTINS, CONVERSIONS } from "./functions.ts";
import { lower, TOO_DEEP } from "./lower.ts";
import { compilePattern, spendOnCompiling } from "./regex.ts";
import { type ConditionProblem, ConditionSource, InvalidCondition } from "./source.ts";
import { TIME_ACCESSORS, zoneOffsetMs } from "./time.ts";
import { ConditionError } from "./values.ts";

export type ParsedCondition =
  { ok: true; expr: Expr } | { ok: false; problems: ConditionProblem[] };

/** Reads a condition that may use the given variables, or says what is wrong with it and where. */
export function parseCondition(text: string, variables: readonly string[]): ParsedCondition {
  try {
    const source = new ConditionSource(text);
    const expr = lower(parseSyntax(source.code), source);
    const problems = checkExpr(expr, variables);
    return problems.length === 0 ? { ok: true, expr } : { ok: false, problems };
  } catch (error) {
    if (!(error instanceof InvalidCondition)) throw error;
    return { ok: false, problems: [{ message: error.message, ...error.span }] };
  }
}

const MEANT = new Map([
  ["=", "=="],
  ["===", "=="],
  ["!==", "!="],
  ["&", "&&"],
  ["and", "&&"],
  ["|", "||"],
  ["or", "||"],
]);

function parseSyntax(code: string): ReturnType<typeof parse> {
  const whole = { offset: 0, length: code.length };
  if (code.trim() === "") throw new InvalidCondition("the condition is empty", whole);
  try {
    return parse(code);
  } catch (error) {
    // The parser recurses on chains such as `a ? b : c ? d : …`, which no bracket count foresees.
    if (error instanceof RangeError && error.message.includes("stack")) {
      throw new InvalidCondition(TOO_DEEP, whole);
    }
    // Its error class is not exported, and its message says "expecting end of input" for most faults.
    const { location, message } = error as Error & { location?: { start: { offset: number } } };
    if (!location) throw new InvalidCondition(`syntax error: ${message}`, whole);
    const { offset } = location.start;
    const found = /^(?:\w+|[=!<>&|]+|.)/su.exec(code.slice(offset))?.[0] ?? "";
    const meant = MEANT.get(found);
    const hint = meant ? `; did you mean "${meant}"?` : "";
    const place = found ? `at or after "${found}"` : "at the end";
    throw new InvalidCondition(`syntax error ${place}${hint}`, { offset, length: found.length });
  }
}

const MACRO_USAGE = new Map([
  ["has", "has(map.field)"],
  ["all", "list.all(x, test)"],
  ["exists", "list.exists(x, test)"],
  ["exists_one", "list.exists_one(x, test)"],
  ["filter", "list.filter(x, test)"],
  ["map", "list.map(x, value) or list.map(x, test, value)"],
]);

/** Finds every mistake that shows without data, in source order. */
function checkExpr(root: Expr, variables: readonly string[]): ConditionProblem[] {
  const problems: ConditionProblem[] = [];
  const report = (message: string | undefined, at: Expr): void => {
    if (message) problems.push({ message, ...at.span });
  };

  const checkNode = (expr: Expr, bound: readonly string[]): void => {
    if (expr.kind === "variable") {
      report(variableProblem(expr.name, [...bound, ...variables]), expr);
    } else if (expr.kind === "arithmetic") {
      report(arithmeticProblem(expr, bound), expr);
    } else if (expr.kind === "call") {
      const problem = callProblem(expr);
      const last = expr.args.at(-1);
      if (problem) report(problem, expr);
      else if (last?.kind === "literal" && typeof last.value === "string") {
        report(argumentProblem(expr, last.value), last);
      }
    } else if (expr.kind === "object") {
      for (const { key } of expr.entries) {
        if (key.kind !== "literal" || typeof key.value === "string") continue;
        report("a map's keys must be strings", key);
      }
    }
  };

  // One budget covers all the patterns, so that checking cannot be made to run long either.
  if (withinBudget((expr) => walk(expr, checkNode), root) instanceof ConditionError) {
    report("the condition's patterns and time zones are too costly to prepare", root);
  }
  return problems.sort((a, b) => a.offset - b.offset);
}

function variableProblem(name: string, known: readonly string[]): string | undefined {
  if (known.includes(name)) return undefined;
  const list = known.length > 0 ? `; there are ${known.join(", ")}` : "";
  return `no variable "${name}"${suggestionFor(name, known) || list}`;
}

function callProblem({ name, style, args }: ExprOf<"call">): string | undefined {
  if (MACRO_USAGE.has(name)) return `write ${name} as ${MACRO_USAGE.get(name)}`;
  const builtin = BUILTINS.get(name);
  if (!builtin) {
    const known = [...BUILTINS.keys(), ...MACRO_USAGE.keys()];
    return `no function "${name}"${suggestionFor(name, known)}`;
  }
  if (builtin.style !== "either" && builtin.style !== style) {
    return `write ${name} as ${style === "method" ? `${name}(value)` : `value.${name}(…)`}`;
  }
  if (args.length >= builtin.fewest && args.length <= builtin.most) return undefined;
  const receivers = style === "method" ? 1 : 0;
  const counts = [...new Set([builtin.fewest - receivers, builtin.most - receivers])].join(" or ");
  return `${name} takes ${counts} argument${counts === "1" ? "" : "s"}, not ${args.length - receivers}`;
}

/** Tries a call's last argument now, where it is a string in a language of its own. */
function argumentProblem({ name, args }: ExprOf<"call">, text: string): string | undefined {
  if (name === "matches") {
    spendOnCompiling(text);
    const regex = compilePattern(text);
    return typeof regex === "string" ? regex : undefined;
  }
  const isZone = name in TIME_ACCESSORS && args.length === 2;
  const result = isZone ? zoneOffsetMs(text, 0) : CONVERSIONS[name]?.(text);
  return result instanceof ConditionError ? result.message : undefined;
}

/** CEL never mixes doubles and ints in arithmetic, so `input.n * 2` could only ever fail. */
function arithmeticProblem(
  { operator, left, right }: ExprOf<"arithmetic">,
  bound: readonly string[],
): string | undefined {
  const isData = (expr: Expr): boolean =>
    (expr.kind === "select" || expr.kind === "index") &&
    (expr.target.kind === "variable" ? !bound.includes(expr.target.name) : isData(expr.target));
  const other = isData(left) ? right : isData(right) ? left : undefined;
  if (other?.kind !== "literal" || typeof other.value !== "bigint") return undefined;
  return operator === "%"
    ? "a JSON number is a double and % takes ints; convert it with int(…)"
    : `a JSON number is a double and ${other.value} is an int; write ${other.value}.0`;
}
