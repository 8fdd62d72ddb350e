import { InvalidArgumentError } from "commander";
import { parseDuration } from "../../core/protocol/time.ts";

/** Anything but a duration is passed on for the gateway to check. */
export function parseTime(text: string): string {
  const agoMs = parseDuration(text);
  return agoMs === undefined ? text : new Date(Math.max(0, Date.now() - agoMs)).toISOString();
}

export function parseCount(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number, 1 or more");
}
