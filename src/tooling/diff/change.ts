/** In the order in which they are listed. Whatever is not proven harmless is one of the first two. */
export const DIRECTIONS = ["widens", "may_widen", "narrows", "other"] as const;
export type Direction = (typeof DIRECTIONS)[number];

export interface Change {
  direction: Direction;
  /** Such as `role support` or `tool assistant/refund_order`. */
  subject: string;
  message: string;
  /** The condition or value before, and after. */
  was?: string;
  now?: string;
}

/** A change whose subject its caller knows. */
export type ChangeDetail = Omit<Change, "subject">;

export function about(subject: string, details: readonly ChangeDetail[]): Change[] {
  return details.map((detail) => ({ subject, ...detail }));
}

export function change(direction: Direction, message: string): ChangeDetail[] {
  return [{ direction, message }];
}

/** A value that changed, or nothing if it did not. */
export function altered(
  direction: Direction,
  message: string,
  was: unknown,
  now: unknown,
): ChangeDetail[] {
  return was === now
    ? []
    : [{ direction, message, was: `${was ?? "none"}`, now: `${now ?? "none"}` }];
}

/** A switch that widens when it is turned on. */
export function switched(was: boolean, now: boolean, on: string, off: string): ChangeDetail[] {
  if (was === now) return [];
  return now ? change("widens", on) : change("narrows", off);
}

/** The first's members that the second lacks, sorted. */
export function without(names: Iterable<string>, others: Iterable<string>): string[] {
  const known = new Set(others);
  return [...new Set(names)].filter((name) => !known.has(name)).sort();
}

/** A set that widens as it grows. */
export function grown(
  was: readonly string[],
  now: readonly string[],
  gained: string,
  lost: string,
): ChangeDetail[] {
  const said = (direction: Direction, words: string, names: string[]): ChangeDetail[] =>
    names.length > 0 ? change(direction, `${words} ${names.join(", ")}`) : [];
  return [
    ...said("widens", gained, without(now, was)),
    ...said("narrows", lost, without(was, now)),
  ];
}

/** Every name in either mapping, sorted, with what each has under it. */
export function paired<T>(
  was: ReadonlyMap<string, T>,
  now: ReadonlyMap<string, T>,
): [name: string, was: T | undefined, now: T | undefined][] {
  const names = [...new Set([...was.keys(), ...now.keys()])].sort();
  return names.map((name) => [name, was.get(name), now.get(name)]);
}

export function mapOf<T>(record: Readonly<Record<string, T>> = {}): Map<string, T> {
  return new Map(Object.entries(record));
}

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
