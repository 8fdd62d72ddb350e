import type { OpenApproval } from "../../../core/protocol/approvals.ts";

export const PAGE_SIZE = 20;
/** Closed requests stay until they are cleared, so a busy inbox needs a limit. */
export const MOST_ENTRIES = 3 * PAGE_SIZE;

export interface InboxItem {
  request: OpenApproval;
  /** By this device's clock, which may be wrong. */
  deadline: number;
  isOpen: boolean;
}

/**
 * Nothing leaves its place, and newcomers go last. If a list closed its gaps, a click that was meant
 * for one call could allow the next.
 */
export function mergeEntries(shown: InboxItem[], open: OpenApproval[], now: number): InboxItem[] {
  const entries = new Map<string, InboxItem>();
  for (const entry of shown) {
    entries.set(entry.request.authorizationId, { ...entry, isOpen: false });
  }
  for (const request of open) {
    const known = entries.get(request.authorizationId);
    entries.set(request.authorizationId, {
      // Under one id only the approvals change, and large arguments are not drawn again.
      request: known ? { ...known.request, approvedBy: request.approvedBy } : request,
      // Every reply overstates the time left, so the earliest deadline is the most accurate.
      deadline: Math.min(known?.deadline ?? Infinity, now + request.expiresInSeconds * 1000),
      isOpen: true,
    });
  }
  return [...entries.values()].slice(0, MOST_ENTRIES);
}
