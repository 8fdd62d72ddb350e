/** One character of a value as each style spells it, or what the style adds and the value lacks. */
const PIECES: Readonly<Record<string, RegExp>> = {
  '"': /(?<blank>\s+|\\[\stnr])|\\(?:x..|u....|U.{8}|.)|./sy,
  "'": /(?<blank>\s+)|''|./sy,
};
const PLAIN_PIECE = /(?<blank>\s+)|./sy;

/**
 * Where an offset into a string's value was written, given where the string starts. Folding and
 * indentation change only the white space, so the other characters are counted.
 */
export function offsetInScalar(text: string, start: number, value: string, spot: number): number {
  if (value.slice(spot).trim() === "") return start;
  const style = text.charAt(start);
  const piece = PIECES[style] ?? PLAIN_PIECE;
  if (style === "|" || style === ">") piece.lastIndex = text.indexOf("\n", start);
  else piece.lastIndex = piece === PLAIN_PIECE ? start : start + 1;

  let toPass = value.slice(0, spot).replace(/\s+/g, "").length;
  for (let match = piece.exec(text); match; match = piece.exec(text)) {
    if (match.groups?.blank === undefined && toPass-- === 0) return match.index;
  }
  return start;
}
