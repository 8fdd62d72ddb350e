import { LineCounter } from "yaml";
import { byteLength, type Json } from "../../protocol/json.ts";
import { formatBytes, LIMITS } from "../../protocol/limits.ts";
import {
  byPosition,
  formatPath,
  type Locate,
  type Path,
  type Position,
  type Problem,
  type Spot,
} from "./problem.ts";
import { type Fault, normalized, parseYaml, withoutJsonComments } from "./syntax.ts";
import { type Tree, TreeBuilder } from "./tree.ts";

export type DocumentResult =
  { ok: true; value: Json; locate: Locate } | { ok: false; problems: Problem[] };

/** Reads YAML or JSON text into plain JSON, and can then say where any part of it was written. */
export function readDocument(
  saved: string,
  limitBytes: number = LIMITS.bundleBytes,
): DocumentResult {
  if (byteLength(saved) > limitBytes) {
    const message = `the file is larger than the limit of ${formatBytes(limitBytes)}`;
    return refuse([{ code: "too_large", message, offset: 0 }], "");
  }
  if (saved.includes("\0")) {
    const message = "the file holds NUL characters, as UTF-16 does; save it as UTF-8";
    return refuse([{ code: "encoding", message, offset: 0 }], "");
  }
  const text = normalized(saved);
  const undecoded = text.indexOf("\uFFFD");
  if (undecoded >= 0) {
    // A restriction that compares with a garbled name would never match.
    const message = "a character here was not saved as UTF-8; save the file as UTF-8";
    return refuse([{ code: "encoding", message, offset: undecoded }], text);
  }

  const { root, faults } = parseYaml(withoutJsonComments(text));
  if (faults.length > 0) return refuse(faults, text);
  const builder = new TreeBuilder();
  const tree = builder.build(root, [], 0);
  if (builder.faults.length > 0) return refuse(builder.faults, text);

  const positionAt = positionsIn(text);
  return {
    ok: true,
    value: tree.value,
    locate: (path, spot) => positionAt(offsetOf(tree, path, spot, text)),
  };
}

function refuse(faults: readonly Fault[], text: string): DocumentResult {
  const positionAt = positionsIn(text);
  // One slip confuses the parser for the rest of its line, so only a line's first fault is told.
  const byLine = new Map<number, Problem>();
  for (const { code, message, offset, path = [] } of faults) {
    const position = positionAt(offset);
    if (byLine.has(position.line)) continue;
    byLine.set(position.line, {
      severity: "error",
      code,
      path: formatPath(path),
      message,
      ...position,
    });
  }
  return { ok: false, problems: [...byLine.values()].sort(byPosition) };
}

function positionsIn(text: string): (offset: number) => Position {
  const lines = new LineCounter();
  lines.addNewLine(0);
  for (const { index } of text.matchAll(/\n/g)) lines.addNewLine(index + 1);
  return (offset) => {
    const { line, col } = lines.linePos(offset);
    return { line, column: col };
  };
}

/** A path that was not written leads to the key of the mapping that lacks it. */
function offsetOf(root: Tree, path: Path, spot: Spot, text: string): number {
  let here = { keyOffset: root.offset, tree: root };
  for (const key of path) {
    const next = here.tree.entries?.get(key);
    if (!next) return here.keyOffset;
    here = next;
  }
  const { value, offset } = here.tree;
  if (spot === "key") return here.keyOffset;
  if (spot === "value" || typeof value !== "string") return offset;
  return offsetInScalar(text, offset, value, spot);
}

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
function offsetInScalar(text: string, start: number, value: string, spot: number): number {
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
