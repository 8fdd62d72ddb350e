/** Parsers for the options that several commands have. */
import { InvalidArgumentError } from "commander";
import type { CountersignError } from "../core/protocol/errors.ts";
import { type Json, parseJson } from "../core/protocol/json.ts";

export function addNames(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(",").flatMap((name) => name.trim() || [])];
}

/** Boxed, since commander takes a parser's null for "no value". */
export function parseJsonOption(text: string): { value: Json } {
  try {
    return { value: parseJson(text, "It") };
  } catch (error) {
    throw new InvalidArgumentError((error as CountersignError).message);
  }
}
