import { useCallback, useState } from "react";
import useSWR, { type SWRConfiguration } from "swr";
import type { InboxPage, OpenApproval } from "../../../core/protocol/approvals.ts";
import type { CountersignError } from "../../../core/protocol/errors.ts";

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

export const REFRESH_MS = 2000;

/** SWR's own retries back off to minutes, during which a card would not be corrected. */
export const POLLING = {
  dedupingInterval: 0,
  onErrorRetry(error: CountersignError, _key, _config, revalidate, options): void {
    if (error.code !== "not_found") setTimeout(revalidate, REFRESH_MS, options);
  },
} satisfies SWRConfiguration;

export interface LiveEntries<Page> {
  /** The latest reply, once there is one. */
  page?: Page;
  entries: InboxItem[];
  error?: CountersignError;
  refresh(): Promise<unknown>;
  clearClosed(): void;
}

/** The approval requests at `path`, kept up to date while the tab is visible. */
export function useEntries<Page extends InboxPage>(
  path: string,
  load: (path: string) => Promise<Page>,
  isFinal?: (page: Page) => boolean,
): LiveEntries<Page> {
  // Not SWR's cached page: the time left in it is as old as the cache.
  const [page, setPage] = useState<Page>();
  const [entries, setEntries] = useState<InboxItem[]>([]);
  const { error, mutate } = useSWR<Page, CountersignError>(path, load, {
    ...POLLING,
    refreshInterval: page && isFinal?.(page) ? 0 : REFRESH_MS,
    onSuccess(loaded) {
      const now = Date.now();
      setPage(loaded);
      setEntries((shown) => mergeEntries(shown, loaded.approvals, now));
    },
  });
  const clearClosed = useCallback(() => setEntries((all) => all.filter((it) => it.isOpen)), []);
  return { page, entries, error, refresh: () => mutate(), clearClosed };
}
