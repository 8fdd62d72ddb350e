/**
 * Whatever draws nothing, passes for a space or turns the text around: controls, format and
 * private characters, every space but U+0020, and the blanks that Unicode files as letters or symbols.
 */
const HIDDEN = /((?:(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\u{1D159}])+)/u;

export function hasHidden(text: string): boolean {
  return HIDDEN.test(text);
}

export interface TextSpan {
  /** For hidden characters, their names: `U+202E U+200B`. */
  text: string;
  isHidden: boolean;
}

export function splitHidden(text: string): TextSpan[] {
  return text
    .split(HIDDEN)
    .map((piece, index) =>
      index % 2 === 0
        ? { text: piece, isHidden: false }
        : { text: Array.from(piece, nameOf).join(" "), isHidden: true },
    )
    .filter((span) => span.text !== "");
}

/** For a place that cannot mark them. They are escaped as in JSON, so JSON text keeps its value. */
export function escapeHidden(json: string): string {
  const escapeUnit = (unit: string): string =>
    `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return json
    .split(HIDDEN)
    .map((piece, index) => (index % 2 === 0 ? piece : piece.split("").map(escapeUnit).join("")))
    .join("");
}

function nameOf(character: string): string {
  return `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
}
