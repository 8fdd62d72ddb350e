import { compare } from "../../../core/cel/compare.ts";
import type { Expr } from "../../../core/cel/index.ts";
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

/** One text that a regular expression probably matches. Whoever uses it tests that. */
export interface Sketch {
  readonly text: string;
  /** The longest stretch that the pattern spells out, and what stands around it in `text`. */
  readonly head: string;
  readonly literal: string;
  readonly tail: string;
  readonly atStart: boolean;
  readonly atEnd: boolean;
}

// Private-use characters mark the anchors, and each character that was picked from a class.
const [START, END, PICKED] = ["\ue000", "\ue001", "\ue002"];
const MARKS = /[\ue000-\ue002]/g;
const NOT_LITERAL = /[\ue000\ue001]|\ue002./su;
const TOKEN =
  /\(\?[a-zA-Z]+\)|\((?:\?(?:[a-zA-Z]*:|P?<\w+>|<?[=!]))?|\[(?:\[:\w+:\]|\\.|[^\]\\])*\]|\\[pP]\{\w+\}|\\.|(?:[*+?]|\{\d+(?:,\d*)?\})\??|./gsu;
const PICKS = [..."a1A-_./@ bcdefghijklmnopqrstuvwxyzBCDEFGHIJKLMNOPQRSTUVWXYZ023456789:+#"];
const MAX_SKETCHES = 8;
const MAX_LENGTH = 256;

/** A sketch for each of the first few alternatives of an RE2 or JavaScript pattern. */
export function sketchesOf(pattern: string): Sketch[] {
  if (pattern.length > 4 * MAX_LENGTH) return [];
  // In `example.com` the dot is meant as a dot.
  const tokens = (pattern.match(TOKEN) ?? []).map((token, at, all) =>
    token === "." && /^\w\w$/.test(`${all[at - 1]}${all[at + 1]}`) ? "\\." : token,
  );
  return alternatives(tokens.reverse()).map((marked) => {
    const literal = marked.split(NOT_LITERAL).reduce((a, b) => (b.length > a.length ? b : a));
    const at = marked.indexOf(literal);
    const [before, after] = [marked.slice(0, at), marked.slice(at + literal.length)];
    const [head, tail] = [before.replace(MARKS, ""), after.replace(MARKS, "")];
    const text = head + literal + tail;
    return { text, head, literal, tail, atStart: before === START, atEnd: after === END };
  });
}

/** Takes tokens off the stack, up to the end of the group. */
function alternatives(stack: string[]): string[] {
  const finished: string[] = [];
  let texts = [""];
  for (let token = stack.pop(); token !== undefined && token !== ")"; token = stack.pop()) {
    if (token === "|") {
      finished.push(...texts);
      texts = [""];
      continue;
    }
    const options = repeated(optionsOf(token, stack), stack);
    texts = options
      .flatMap((option) => texts.map((text) => (text + option).slice(0, 2 * MAX_LENGTH)))
      .slice(0, MAX_SKETCHES);
  }
  return [...finished, ...texts].slice(0, MAX_SKETCHES);
}

function optionsOf(token: string, stack: string[]): string[] {
  if (token === "^" || token === "\\A") return [START];
  if (token === "$" || token === "\\z") return [END];
  if (/^\(.*\)$|^\\[bB]$/.test(token)) return [""];
  if (token.startsWith("(")) {
    const inner = alternatives(stack);
    return /[=!]$/.test(token) ? [""] : inner;
  }
  if (/^(\[|\.|\\[dDwWsSpP])/.test(token)) return [PICKED + pickFrom(token)];
  return [token.replace(/^\\/, "")];
}

function repeated(options: string[], stack: string[]): string[] {
  const [, sign, least] = /^(?:([*+?])|\{(\d+))/.exec(stack.at(-1) ?? "") ?? [];
  if (sign === undefined && least === undefined) return options;
  stack.pop();
  if (sign === "?" || sign === "*") return [...options, ""];
  return options.map((option) => option.repeat(Math.min(Number(least ?? 1), MAX_LENGTH)));
}

function pickFrom(characterClass: string): string {
  try {
    const members = new RegExp(characterClass, /\\p/i.test(characterClass) ? "u" : "");
    return PICKS.find((pick) => members.test(pick)) ?? "a";
  } catch {
    // RE2 has classes that JavaScript lacks.
    return "a";
  }
}
