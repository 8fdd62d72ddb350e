import { digestOf } from "./digest.ts";
import { CountersignError } from "./errors.ts";
import { byteLength, findInexact, type Json, type JsonObject } from "./json.ts";
import { formatBytes, LIMITS } from "./limits.ts";

/** Refuses an input that could not be shown to a person, stored and run exactly as it came. */
export function checkToolInput(input: Json, name = "input"): void {
  if (byteLength(JSON.stringify(input)) > LIMITS.toolInputBytes) {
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
