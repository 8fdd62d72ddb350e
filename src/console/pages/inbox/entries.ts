import type { OpenApproval } from "../../../core/protocol/approvals.ts";

export const PAGE_SIZE = 20;
/** Closed questions stay until they are cleared, so a busy inbox needs an end. */
export const MOST_ENTRIES = 3 * PAGE_SIZE;

export interface Entry {
  question: OpenApproval;
  /** By this device's clock, which may be wrong. */
  deadline: number;
  isOpen: boolean;
}

/**
 * Nothing leaves its place, and newcomers go last. If a list closed its gaps, a click that was meant
 * for one call could allow the next.
 */
export function mergeEntries(shown: Entry[], open: OpenApproval[], now: number): Entry[] {
  const entries = new Map<string, Entry>();
  for (const entry of shown) {
    entries.set(entry.question.authorizationId, { ...entry, isOpen: false });
  }
  for (const question of open) {
    const known = entries.get(question.authorizationId);
    entries.set(question.authorizationId, {
      // Under one id only the approvals change, and large arguments are not drawn again.
      question: known ? { ...known.question, approvedBy: question.approvedBy } : question,
      // Every reply overstates the time left, so the least is the nearest.
      deadline: Math.min(known?.deadline ?? Infinity, now + question.expiresInSeconds * 1000),
      isOpen: true,
    });
  }
  return [...entries.values()].slice(0, MOST_ENTRIES);
}
