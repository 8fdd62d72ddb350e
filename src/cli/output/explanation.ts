import type { ExplanationEntry, ExplanationText, Tone } from "../../tooling/explain/words.ts";
import { type Line, type Style, styled } from "./text.ts";

const STYLES = {
  allows: "green",
  asks: "yellow",
  denies: "red",
  neutral: "dim",
} satisfies Record<Tone, Style>;

/** An explanation for a terminal. The outcome comes last, next to the prompt. */
export function explanationLines({ title, sections, outcome }: ExplanationText): Line[] {
  return [
    title,
    ...sections.flatMap(({ title, entries, notes }): Line[] => [
      "",
      [styled("bold", title)],
      ...entries.flatMap(entryLines),
      ...notes.map((note) => `  ${note}`),
    ]),
    "",
    [styled(["bold", STYLES[outcome.tone]], outcome.name), `: ${outcome.says}`],
  ];
}

function entryLines({ name, says, tone, when, saw = [] }: ExplanationEntry): Line[] {
  const condition = when?.split(/\r?\n/) ?? [];
  return [
    [`  ${name}: `, styled(STYLES[tone], says)],
    ...condition.map((line, index) => [
      styled("dim", index === 0 ? "    when " : "         "),
      line,
    ]),
    ...saw.map((it) => [styled("dim", "    saw  "), `${it.name} = ${it.value}`]),
  ];
}
