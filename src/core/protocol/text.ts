import { distance } from "fastest-levenshtein";
import { CountersignError } from "./errors.ts";

/** Drops a byte order mark. `what` names the bytes in the error. */
export function decodeUtf8(bytes: Uint8Array, what: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: false }).decode(bytes);
  } catch {
    throw new CountersignError("invalid_input", `${what} is not valid UTF-8`);
  }
}

/** At three UTF-8 bytes for each UTF-16 unit at worst, a chunk stays well inside a 2 MB row. */
const CHUNK_LENGTH = 500_000;

/** Cuts text into chunks that each fit a row. `chunks.join("")` restores it. */
export function toChunks(text: string): string[] {
  const chunks: string[] = [];
  let start = 0;
  do {
    const chunk = prefixOf(text.slice(start), CHUNK_LENGTH);
    chunks.push(chunk);
    start += chunk.length;
  } while (start < text.length);
  return chunks;
}

/** At most `length` units of `text`. Never ends inside a surrogate pair, which UTF-8 would mangle. */
export function prefixOf(text: string, length: number): string {
  const splitsPair = (text.codePointAt(length - 1) ?? 0) > 0xffff;
  return text.slice(0, splitsPair ? length - 1 : length);
}

/** The text, or its start and an ellipsis. */
export function abridge(text: string, length: number): string {
  return text.length <= length ? text : `${prefixOf(text, length - 1)}…`;
}

/** The candidate that `name` is most likely a typo of, if any is close enough to suggest. */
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

/** The end of an error: `; did you mean "x"?`, or nothing if no name is near. */
export function suggestionFor(name: string, candidates: Iterable<string>): string {
  const nearest = nearestName(name, candidates);
  return nearest ? `; did you mean "${nearest}"?` : "";
}

export async function sha256(text: string): Promise<Uint8Array> {
  return new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text)));
}

const HEX = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));

/** Node 22 has no `Uint8Array.prototype.toHex`. */
export function toHex(bytes: Uint8Array): string {
  return bytes.reduce((hex, byte) => hex + HEX[byte], "");
}
