/** A tool's `match`: a name in which each `*` stands for any text. */

export function fitsPattern(pattern: string, name: string): boolean {
  const [first = "", ...inner] = pattern.split("*");
  const last = inner.pop();
  if (last === undefined) return name === pattern;
  if (!name.startsWith(first)) return false;
  let at = first.length;
  for (const part of inner) {
    at = name.indexOf(part, at);
    if (at === -1) return false;
    at += part.length;
  }
  return at <= name.length - last.length && name.endsWith(last);
}

/** A name that fits both patterns, if there is one. Each must have a `*`. */
export function nameFittingBoth(one: string, other: string): string | undefined {
  const [a, b] = [one.split("*"), other.split("*")];
  const [shortStart = "", start = ""] = [a.shift(), b.shift()].sort(byLength);
  const [shortEnd = "", end = ""] = [a.pop(), b.pop()].sort(byLength);
  const canFit = start.startsWith(shortStart) && end.endsWith(shortEnd);
  return canFit ? [start, ...a, ...b, end].join("") : undefined;
}

function byLength(a = "", b = ""): number {
  return a.length - b.length;
}
