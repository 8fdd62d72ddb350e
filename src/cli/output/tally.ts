import {
  type Counts,
  countsOf,
  type NumberedCall,
  type RuleTally,
  type ToolTally,
} from "../../tooling/conversations/tally.ts";
import { describeCall } from "../conversations.ts";
import { counted, type Line, styled } from "./text.ts";

const COLUMN_WIDTH = 9;
const MAX_NAME_WIDTH = 60;

/** A table of tools and their rules, then examples of what each rule stopped. */
export function tallyLines(
  tools: ToolTally[],
  calls: NumberedCall[],
  conversations: number,
): Line[] {
  const names = tools.flatMap(({ tool, rules }) => [tool, ...rules.map(({ rule }) => `  ${rule}`)]);
  const width = Math.min(
    MAX_NAME_WIDTH,
    names.reduce((most, it) => Math.max(most, it.length), 0),
  );
  const row = (
    name: string,
    { run, wait, refused }: Record<keyof Counts, number | string>,
  ): string =>
    name.padEnd(width) + [run, wait, refused].map((it) => `${it}`.padStart(COLUMN_WIDTH)).join("");
  const table = tools.flatMap((it): Line[] => [
    [styled("bold", row(it.tool, it))],
    ...it.rules.map((rule) => row(`  ${rule.rule}`, rule)),
  ]);
  const { run, wait, refused } = countsOf(calls);
  const isObserved = calls.some(({ outcome }) => outcome.observed);
  return [
    ...(table.length > 0
      ? [row("", { run: "run", wait: "wait", refused: "refused" }), ...table, ""]
      : []),
    ...tools.flatMap(({ tool, rules }) => rules.flatMap((rule) => exampleLines(tool, rule))),
    `${counted(calls.length, "call")} in ${counted(conversations, "conversation")}: ${run} would run, ${wait} would wait, ${refused} would be refused.`,
    ...(isObserved ? ["The agent is in observe mode, so this is what enforcing would do."] : []),
    ...(calls.length > 0 && calls.every(({ outcome }) => outcome.is === "hidden")
      ? ["Every tool is hidden from this user. Check --roles and --agent."]
      : []),
  ];
}

function exampleLines(tool: string, { rule, wait, refused, examples }: RuleTally): Line[] {
  if (wait + refused === 0) return [];
  return [
    [styled("bold", tool), ", ", styled(refused > 0 ? "red" : "yellow", rule)],
    ...examples.flatMap((call): Line[] => [
      `  ${describeCall(call)}`,
      ...(call.outcome.is === "denied" ? [[styled("dim", `    ${call.outcome.reason}`)]] : []),
    ]),
    "",
  ];
}
