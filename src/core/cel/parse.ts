import { parse } from "@bufbuild/cel";
import type { Expr } from "./ast.ts";
import { checkExpr } from "./check.ts";
import { lower, TOO_DEEP } from "./lower.ts";
import { type ConditionProblem, Refusal, Source } from "./source.ts";

export type ParsedCondition =
  { ok: true; expr: Expr } | { ok: false; problems: ConditionProblem[] };

/** Reads a condition that may use the given variables, or says what is wrong with it and where. */
export function parseCondition(text: string, variables: readonly string[]): ParsedCondition {
  try {
    const source = new Source(text);
    const expr = lower(parseSyntax(source.code), source);
    const problems = checkExpr(expr, variables);
    return problems.length === 0 ? { ok: true, expr } : { ok: false, problems };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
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
  if (code.trim() === "") throw new Refusal("the condition is empty", whole);
  try {
    return parse(code);
  } catch (error) {
    // The parser recurses on chains such as `a ? b : c ? d : …`, which no bracket count foresees.
    if (error instanceof RangeError && error.message.includes("stack")) {
      throw new Refusal(TOO_DEEP, whole);
    }
    // Its error class is not exported, and its message says "expecting end of input" for most faults.
    const { location, message } = error as Error & { location?: { start: { offset: number } } };
    if (!location) throw new Refusal(`syntax error: ${message}`, whole);
    const { offset } = location.start;
    const found = /^(?:\w+|[=!<>&|]+|.)/su.exec(code.slice(offset))?.[0] ?? "";
    const meant = MEANT.get(found);
    const hint = meant ? `; did you mean "${meant}"?` : "";
    const place = found ? `at or after "${found}"` : "at the end";
    throw new Refusal(`syntax error ${place}${hint}`, { offset, length: found.length });
  }
}
