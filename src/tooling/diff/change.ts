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
export type Finding = Omit<Change, "subject">;

export function about(subject: string, findings: readonly Finding[]): Change[] {
  return findings.map((finding) => ({ subject, ...finding }));
}

export function finding(direction: Direction, message: string): Finding[] {
  return [{ direction, message }];
}

/** A value that changed, or nothing if it did not. */
export function altered(
  direction: Direction,
  message: string,
  was: unknown,
  now: unknown,
): Finding[] {
  return was === now
    ? []
    : [{ direction, message, was: `${was ?? "none"}`, now: `${now ?? "none"}` }];
}

/** A switch that widens when it is turned on. */
export function switched(was: boolean, now: boolean, on: string, off: string): Finding[] {
  if (was === now) return [];
  return now ? finding("widens", on) : finding("narrows", off);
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
): Finding[] {
  const said = (direction: Direction, words: string, names: string[]): Finding[] =>
    names.length > 0 ? finding(direction, `${words} ${names.join(", ")}`) : [];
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
