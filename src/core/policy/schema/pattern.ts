import { stepsLeft } from "../../cel/budget.ts";
import { searchCached } from "../../cel/regex.ts";
import { searchByBacktracking } from "./backtrack.ts";
import { type PatternNode, parsePattern, toRe2 } from "./pattern-syntax.ts";

/** Must be run `withinBudget`. */
export type PatternTest = (text: string) => boolean;

/**
 * RE2 takes linear time, but has no lookaround or backreference, and is charged for its worst case.
 * What it cannot read or afford is matched by backtracking, which stops when the steps run out.
 */
export function compileSchemaPattern(source: string): PatternTest {
  const re2 = toRe2(source);
  let tree: PatternNode | undefined;
  return (text) => {
    // A small share, so that RE2's estimate for many ordinary strings cannot use up the budget.
    const found = re2 === undefined ? undefined : searchCached(re2, text, stepsLeft() / 8);
    if (found !== undefined) return found;
    tree ??= parsePattern(source);
    return searchByBacktracking(tree, text);
  };
}
