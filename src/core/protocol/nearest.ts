import { distance } from "fastest-levenshtein";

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
