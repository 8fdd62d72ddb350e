import { type Change, DIRECTIONS, type Direction } from "../../tooling/diff/change.ts";
import type { PolicyOutcome } from "../../tooling/explain/outcome.ts";
import { whom } from "../../tooling/explain/words.ts";
import { GAPS, type Gap } from "../../tooling/replay/logged.ts";
import { counted, type Line, type Style, styled } from "../output/text.ts";
import type { RecentReplay } from "./recent.ts";

const SECTIONS: Record<Direction, { title: string; style: Style }> = {
  widens: { title: "Widens", style: ["bold", "red"] },
  may_widen: { title: "May widen", style: ["bold", "yellow"] },
  narrows: { title: "Narrows", style: ["bold", "green"] },
  other: { title: "Other", style: "bold" },
};

const CAUSES: Record<Gap, string> = {
  input: "the input was not logged; a tool's auditFields say what is",
  facts: "a rule reads facts, which are not logged",
  totals: "a rule reads totals, which are not logged",
  history: "a rule reads the conversation's history, which is not logged",
  claims: "a rule reads the token's claims, which are not logged",
  roles:
    "it depends on the token's roles, which are not logged; if tokens carry none, pass --no-token-roles",
  mismatch:
    "the old bundle does not give the logged decision; the bundle, a member or the tenant's policy has changed",
};

export function changeLines(changes: readonly Change[]): Line[] {
  if (changes.length === 0) return ["No change."];
  const sections = DIRECTIONS.map((direction) => ({
    ...SECTIONS[direction],
    listed: changes.filter((it) => it.direction === direction),
  })).filter(({ listed }) => listed.length > 0);
  return sections.flatMap(({ title, style, listed }, index): Line[] => [
    ...(index > 0 ? [""] : []),
    [styled(style, `${title} (${listed.length})`)],
    ...listed.flatMap(({ subject, message, was, now }): Line[] => [
      ["  ", styled("bold", subject), ` ${message}`],
      ...(was === undefined ? [] : [`    was  ${was}`, `    now  ${now}`]),
    ]),
  ]);
}

export function replayLines(replay: RecentReplay): Line[] {
  const { tenant, since, complete, calls, changed, unchanged, unjudged } = replay;
  const open = calls - changed.length - unchanged;
  return [
    "",
    [styled("bold", `Replayed ${counted(calls, "call")} of the tenant "${tenant}" since ${since}`)],
    ...changed.flatMap(({ at, principalId, agent, tool, input, was, now }) => [
      `  ${at} ${principalId} ${agent}/${tool} ${JSON.stringify(input)}`,
      `    was  ${briefly(was)}`,
      `    now  ${briefly(now)}`,
    ]),
    `${changed.length} would change, ${unchanged} would not, ${open} cannot be evaluated.`,
    ...GAPS.flatMap((gap) => (unjudged[gap] ? `  ${unjudged[gap]}: ${CAUSES[gap]}` : [])),
    ...(complete ? [] : ["Older events were left unread; raise --limit to take them in."]),
  ];
}

function briefly(outcome: PolicyOutcome): string {
  const aside = outcome.observed ? " (observed, not enforced)" : "";
  switch (outcome.is) {
    case "free":
      return `free${outcome.redacts.length > 0 ? `, less ${outcome.redacts.join(", ")}` : ""}${aside}`;
    case "asks":
      return `asks ${whom(outcome.needs)}${aside}`;
    case "denied":
      return `denied: ${outcome.ruleId ?? outcome.code}${aside}`;
    case "hidden":
      return `hidden${aside}`;
  }
}
