/** Numbers at, beside and between the given limits, the simplest first. */
export function numbersAround(limits: readonly number[], steps: readonly number[] = []): number[] {
  const sorted = [...new Set([0, ...limits])].sort((a, b) => a - b);
  const numbers = new Set([1, 0, -1]);
  for (const [index, limit] of sorted.entries()) {
    numbers.add(limit).add(tidy((limit + (sorted[index + 1] ?? limit)) / 2));
    for (const step of [1, ...steps]) {
      const below = Math.floor(limit / step);
      for (const more of [-1, 0, 1]) numbers.add(tidy((below + more) * step));
    }
  }
  const rank = (n: number): number => (n < 0 ? 2 : 0) + (Number.isInteger(n) && n !== 0 ? 0 : 1);
  return [...numbers]
    .filter(Number.isFinite)
    .sort((a, b) => rank(a) - rank(b) || Math.abs(a) - Math.abs(b));
}

/** Drops the noise of binary fractions, as in 0.30000000000000004. */
function tidy(n: number): number {
  return Number.isInteger(n) ? n : Number(n.toPrecision(15));
}
