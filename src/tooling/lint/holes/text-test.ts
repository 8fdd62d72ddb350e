import { compare } from "../../../core/cel/compare.ts";
import type { Expr } from "../../../core/cel/index.ts";
import { sketchesOf } from "../../conditions/sketches.ts";
import { type Bindings, fieldOf, type InputField, textsOf } from "./field.ts";

export type TextMethod = "startsWith" | "endsWith" | "contains";

/** Text that is looked for, with what a pattern demands before and after it. */
export interface Needle {
  readonly method: TextMethod;
  readonly text: string;
  readonly head: string;
  readonly tail: string;
}

/** A prefix, suffix or substring test on a field, however it is spelled. */
export interface TextTest {
  readonly expr: Expr;
  readonly field: InputField;
  /** The field, with any `lowerAscii()` or the like. */
  readonly subject: Expr;
  /** Several for a pattern with alternatives, or in a loop over a literal list. */
  readonly needles: readonly Needle[];
  /** Whether `expr` is true when the text is not found. */
  readonly negated: boolean;
  /** Whether its one needle is all that it tests, so that a stricter test can stand in its place. */
  readonly plain: boolean;
}

const NORMALIZERS = ["lowerAscii", "upperAscii", "trim", "string", "dyn"];

export function textTestOf(expr: Expr, bindings: Bindings): TextTest | undefined {
  const { call = expr, method = undefined, negated = false } = indexTestOf(expr) ?? {};
  if (call.kind !== "call") return undefined;
  const [subject, argument] = call.args;
  const name = method ?? call.name;
  if (!subject || !argument || (name !== "matches" && !isMethod(name))) return undefined;
  let bare = subject;
  while (bare.kind === "call" && NORMALIZERS.includes(bare.name)) bare = bare.args[0] as Expr;
  const field = fieldOf(bare, bindings);
  const texts = textsOf(argument, bindings);
  const needles = texts.flatMap((text) =>
    isMethod(name) ? [{ method: name, text, head: "", tail: "" }] : needlesOf(text),
  );
  const plain =
    needles.length === 1 && (isMethod(name) || /^\^?([\w@:/.-]|\\\W)*\$?$/.test(texts[0] ?? ""));
  return field && { expr, field, subject, needles, negated, plain };
}

function isMethod(name: string): name is TextMethod {
  return name === "startsWith" || name === "endsWith" || name === "contains";
}

function needlesOf(pattern: string): Needle[] {
  return sketchesOf(pattern).map(({ literal: text, head, tail, atStart, atEnd }) => {
    const method = atStart ? "startsWith" : atEnd ? "endsWith" : "contains";
    return { method, text, head, tail };
  });
}

/** Reads `x.indexOf(text) == 0` and the like, by what they say of the positions -1, 0 and 9. */
function indexTestOf(expr: Expr): { call: Expr; method: TextMethod; negated: boolean } | undefined {
  if (expr.kind !== "compare") return undefined;
  const { operator, left, right } = expr;
  const [call, limit] = left.kind === "literal" ? [right, left] : [left, right];
  if (call.kind !== "call" || call.name !== "indexOf" || limit.kind !== "literal") return undefined;
  const [missing, first, later] = [-1n, 0n, 9n].map((position) =>
    call === left
      ? compare(operator, position, limit.value)
      : compare(operator, limit.value, position),
  );
  if (missing === first) return undefined;
  return { call, method: later === first ? "contains" : "startsWith", negated: missing === true };
}
