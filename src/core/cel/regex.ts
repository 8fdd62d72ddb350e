import { RE2JS } from "@bufbuild/re2";
import { BoundedCache } from "../protocol/bounded-cache.ts";
import { spend } from "./budget.ts";
import { ConditionError, type Implementation } from "./values.ts";

// RE2's own message quotes the pattern, which may have come from the data.
const BAD_PATTERN = new ConditionError("the pattern is not a valid RE2 regular expression");

const MOST_REPEATS = 1000;
const STATES_KEPT = 256;
const CHARACTERS_REMEMBERED = 16_384;
/** Estimates, in bytes. RE2 caches states and transitions as it reads, megabytes of them. */
const SIZE = { budget: 8_000_000, pattern: 2000, instruction: 200, state: 1500, transition: 40 };

/** One cache for every policy and schema, so that its bound holds however many there are. */
const compiled = new BoundedCache<{ regex: RE2JS | string; charactersSeen: number }>(SIZE.budget);

/**
 * An upper estimate, made without compiling. A short pattern can be slow to compile in three ways:
 * a counted repeat is written out, a Unicode class is a table, and case is folded letter by letter.
 */
export function spendOnCompiling(pattern: string): void {
  spend(pattern.length * 8);
  let size = pattern.length;
  let copies = 1;
  for (const [, group, least, most] of pattern.matchAll(/(\)|\\E)?\{(\d+)(?:,(\d*))?\}/g)) {
    const count = Math.min(Number(most || least) + 1, MOST_REPEATS);
    if (group) copies = Math.min(copies * count, MOST_REPEATS);
    else size += count;
  }
  const tables = pattern.match(/\\p/gi)?.length ?? 0;
  const foldsCase = /\(\?[a-zU]*i/.test(pattern);
  const wideRanges = foldsCase ? (pattern.match(/-(?:\\x\{|[^ -~])/g)?.length ?? 0) : 0;
  spend(size * copies * 2 + tables * 5000 + wideRanges * 25_000);
}

/** The compiled pattern, or RE2's account of what is wrong with it. */
export function compilePattern(pattern: string): RE2JS | string {
  try {
    return RE2JS.compile(pattern);
  } catch (error) {
    return error instanceof Error ? error.message : BAD_PATTERN.message;
  }
}

/** At worst, every instruction is live at every character. */
function stepsToSearch(regex: RE2JS, text: string): number {
  return Math.ceil(((text.length + 1) * regex.re2().prog.numInst()) / 8);
}

function search(regex: RE2JS, text: string): boolean {
  spend(stepsToSearch(regex, text));
  return regex.test(text);
}

/**
 * Searches with a pattern from a policy or a schema, whose compiling is not charged. Gives
 * `undefined` if RE2 cannot read it, or if the search could take more than `maxSteps`.
 */
export function searchCached(
  pattern: string,
  text: string,
  maxSteps = Infinity,
): boolean | undefined {
  const entry = compiled.get(pattern) ?? { regex: compilePattern(pattern), charactersSeen: 0 };
  const { regex } = entry;
  if (typeof regex === "string") {
    compiled.set(pattern, entry, SIZE.pattern + pattern.length);
    return undefined;
  }
  try {
    if (stepsToSearch(regex, text) > maxSteps) return undefined;
    const found = search(regex, text);
    entry.charactersSeen += text.length;
    return found;
  } finally {
    const { prog, dfa } = regex.re2();
    const size =
      SIZE.pattern +
      prog.numInst() * (SIZE.instruction + 4 * dfa.stateCount) +
      dfa.stateCount * SIZE.state +
      entry.charactersSeen * SIZE.transition;
    if (dfa.stateCount > STATES_KEPT || entry.charactersSeen > CHARACTERS_REMEMBERED)
      compiled.delete(pattern);
    else compiled.set(pattern, entry, size);
  }
}

export const matches: Implementation = (text, pattern) => {
  if (typeof text !== "string" || typeof pattern !== "string") return undefined;
  spendOnCompiling(pattern);
  const regex = compilePattern(pattern);
  return typeof regex === "string" ? BAD_PATTERN : search(regex, text);
};

/** `matches` for a pattern written in the source, whose compiling was paid for by the check. */
export function matchesLiteral(pattern: string): Implementation {
  return (text) =>
    typeof text === "string" ? (searchCached(pattern, text) ?? BAD_PATTERN) : undefined;
}
