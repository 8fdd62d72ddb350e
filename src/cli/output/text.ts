import { styleText } from "node:util";

export type Style = Parameters<typeof styleText>[0];
/** A line is made of spans, so that colour is added only after the text has been made harmless. */
export type Span = string | { text: string; style: Style };
export type Line = string | Span[];

/** What a terminal would obey or hide: controls, direction marks and line separators. */
const UNSAFE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** Spells such characters as JSON would, so the result is also safe inside a JSON string. */
export function harmless(text: string): string {
  return text.replace(UNSAFE, (character) =>
    character
      .split("")
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      .join(""),
  );
}

export function styled(style: Style, text: string): Span {
  return { text, style };
}

/** `styleText` colours only for a terminal, and honours NO_COLOR. */
export function render(line: Line, stream: NodeJS.WriteStream): string {
  return [line]
    .flat()
    .map((span) =>
      typeof span === "string"
        ? harmless(span)
        : styleText(span.style, harmless(span.text), { stream }),
    )
    .join("");
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function warningLine(text: string): Line {
  return [styled("yellow", "warning"), `: ${text}`];
}
