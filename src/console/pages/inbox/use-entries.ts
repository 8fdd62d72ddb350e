import { useCallback, useState } from "react";
import useSWR, { type SWRConfiguration } from "swr";
import type { InboxPage } from "../../../core/protocol/approvals.ts";
import type { CountersignError } from "../../../core/protocol/errors.ts";
import { type InboxItem, mergeEntries } from "./entries.ts";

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
