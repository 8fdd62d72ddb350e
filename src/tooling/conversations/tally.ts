/** Counts what became of replayed calls, by tool and by rule. */
import type { PolicyOutcome } from "../explain/outcome.ts";
import type { ReplayedCall } from "./replay.ts";

const EXAMPLES = 3;

/** Both count from 1, in the order of the file. */
export interface NumberedCall extends ReplayedCall {
  conversation: number;
  call: number;
}

export interface Counts {
  run: number;
  wait: number;
  refused: number;
}

export interface RuleTally extends Counts {
  /** A rule's id, or the code of a denial that no rule gave. */
  rule: string;
  examples: NumberedCall[];
}

export interface ToolTally extends Counts {
  tool: string;
  /** A call that several rules hold is counted under each. */
  rules: RuleTally[];
}

const COUNTED_AS = {
  free: "run",
  asks: "wait",
  denied: "refused",
  hidden: "refused",
} as const satisfies Record<PolicyOutcome["is"], keyof Counts>;

export function countsOf(calls: readonly ReplayedCall[]): Counts {
  const counts = { run: 0, wait: 0, refused: 0 };
  for (const { outcome } of calls) counts[COUNTED_AS[outcome.is]]++;
  return counts;
}

export function tally(calls: readonly NumberedCall[]): ToolTally[] {
  return sortedGroups(calls, ({ tool }) => tool).map(([tool, ofTool]) => {
    const ruled = ofTool.flatMap((call) => rulesOf(call.outcome).map((rule) => ({ rule, call })));
    const rules = sortedGroups(ruled, ({ rule }) => rule).map(([rule, group]): RuleTally => {
      const ofRule = group.map(({ call }) => call);
      return { rule, ...countsOf(ofRule), examples: ofRule.slice(0, EXAMPLES) };
    });
    return { tool, ...countsOf(ofTool), rules: rules.sort((a, b) => b.run - a.run) };
  });
}

function rulesOf(outcome: PolicyOutcome): readonly string[] {
  switch (outcome.is) {
    case "free":
      return outcome.ruleId === undefined ? [] : [outcome.ruleId];
    case "asks":
      return outcome.askedBy;
    case "denied":
      return [outcome.ruleId ?? outcome.code];
    case "hidden":
      return ["hidden"];
  }
}

function sortedGroups<T>(items: readonly T[], keyOf: (item: T) => string): [string, T[]][] {
  return [...Map.groupBy(items, keyOf)].sort(([a], [b]) => (a < b ? -1 : 1));
}
