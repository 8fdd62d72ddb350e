import { distance } from "fastest-levenshtein";

/** At three UTF-8 bytes for each UTF-16 unit at worst, a piece stays well inside a 2 MB row. */
const PIECE_LENGTH = 500_000;

/** Cuts text into pieces that each fit a row. `pieces.join("")` restores it. */
export function toChunks(text: string): string[] {
  const pieces: string[] = [];
  let start = 0;
  do {
    const piece = prefixOf(text.slice(start), PIECE_LENGTH);
    pieces.push(piece);
    start += piece.length;
  } while (start < text.length);
  return pieces;
}

/** At most `length` units of `text`. Never ends inside a surrogate pair, which UTF-8 would mangle. */
export function prefixOf(text: string, length: number): string {
  const splitsPair = (text.codePointAt(length - 1) ?? 0) > 0xffff;
  return text.slice(0, splitsPair ? length - 1 : length);
}

/** The candidate that `name` is most likely a slip for, if any is close enough to suggest. */
export function nearestName(name: string, candidates: Iterable<string>): string | undefined {
  const typed = name.toLowerCase();
  let nearest: string | undefined;
  let editsAllowed = Math.max(name.length > 3 ? 2 : 1, Math.floor(name.length / 3));
  for (const candidate of candidates) {
    if (Math.abs(candidate.length - name.length) > editsAllowed) continue;
    const edits = distance(typed, candidate.toLowerCase());
    if (edits > editsAllowed) continue;
    nearest = candidate;
    editsAllowed = edits - 1;
  }
  return nearest;
}
