/** A text that a regular expression probably matches. The caller must check that it does. */
export interface Sketch {
  readonly text: string;
  /** The longest literal part of the pattern, and what comes before and after it in `text`. */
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
