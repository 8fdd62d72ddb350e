import type { Direction } from "./change.ts";

/** From what a change could do, each undefined where that is not known. Undefined if it does nothing. */
export function directionOf(
  opens: boolean | undefined,
  closes: boolean | undefined,
): Direction | undefined {
  if (opens === false) return closes === false ? undefined : "narrows";
  return opens && closes === false ? "widens" : "may_widen";
}

export const UNPROVEN = "changes in a direction that is not proven";

export function oneLine(condition: string): string {
  return condition.trim().replace(/\s*\n\s*/g, " ");
}
