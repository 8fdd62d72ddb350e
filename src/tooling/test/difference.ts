/** What a case expected and what it got, in the same words, so that they can be compared as text. */
export interface Difference {
  expected: string;
  got: string;
  /** Why it got that. */
  notes: string[];
}

export function listOf(names: readonly string[]): string {
  return `[${[...new Set(names)].sort().join(", ")}]`;
}
