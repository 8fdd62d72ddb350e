import { sha256 } from "@noble/hashes/sha2.js";
import canonicalize from "canonicalize";
import { CountersignError } from "./errors.ts";
import { findInexact, fitsIn, type Json, type JsonObject, parseJson } from "./json.ts";
import { formatBytes, LIMITS } from "./limits.ts";
import { toHex } from "./text.ts";

const UTF8 = new TextEncoder();

/** Refuses an input that could not be shown to a person, stored and run exactly as it came. */
export function checkToolInput(input: Json, name = "input"): void {
  if (!fitsIn(JSON.stringify(input), LIMITS.toolInputBytes)) {
    const limit = formatBytes(LIMITS.toolInputBytes);
    throw new CountersignError("too_large", `the ${name} is larger than the limit of ${limit}`);
  }
  const inexact = findInexact(input, name);
  if (inexact) throw new CountersignError("invalid_input", inexact);
}

/** Checks a call's input and facts, and gives the digest that names them. */
export function callDigestOf(tool: string, input: Json, facts?: JsonObject): Promise<string> {
  checkToolInput(input);
  if (!facts) return digestOf({ tool, input });
  checkToolInput(facts, "facts");
  return digestOf({ tool, input, facts });
}

/** SHA-256 of a value's canonical JSON (RFC 8785), in hex. Digests are stored, so it must not change. */
export async function digestOf(value: Json): Promise<string> {
  // In Node, WebCrypto hands even a few bytes to another thread, which takes longer than a decision.
  return toHex(sha256(UTF8.encode(canonicalize(value))));
}

export const EDIT_NOTE =
  "a person changed the arguments before allowing this call; `input` is what ran";

export interface EditNotice {
  edited: true;
  note: string;
  input: Json;
}

export function editTo(input: Json): EditNotice {
  return { edited: true, note: EDIT_NOTE, input };
}

/** What a model is told in place of the text that an edited call gave. */
export function editedResultText(input: Json, said: string): string {
  return JSON.stringify({ ...editTo(input), output: exactJsonIn(said) ?? said });
}

function exactJsonIn(text: string): Json | undefined {
  try {
    const value = parseJson(text, "the output");
    return findInexact(value, "output") ? undefined : value;
  } catch {
    return undefined;
  }
}
