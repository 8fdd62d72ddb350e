import { useState } from "react";
import useSWR from "swr";
import type { InboxPage, OpenApproval } from "../../../core/protocol/approvals.ts";
import type { CountersignError } from "../../../core/protocol/errors.ts";
import { POLLING, REFRESH_MS } from "../../polling.ts";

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
 * for one call could allow the next. With `mayMove`, those that need the reader go above the rest.
 */
export function mergeEntries(
  shown: InboxItem[],
  open: OpenApproval[],
  now: number,
  mayMove = false,
): InboxItem[] {
  const entries = new Map<string, InboxItem>();
  for (const entry of shown) {
    entries.set(entry.request.authorizationId, { ...entry, isOpen: false });
  }
  for (const request of open) {
    const known = entries.get(request.authorizationId);
    const { input, facts } = known?.request ?? request;
    entries.set(request.authorizationId, {
      // Under one id the arguments never change, so large ones are not drawn again.
      request: { ...request, input, facts },
      // Every reply overstates the time left, so the earliest deadline is the most accurate.
      deadline: Math.min(known?.deadline ?? Infinity, now + request.expiresInSeconds * 1000),
      isOpen: true,
    });
  }
  const all = [...entries.values()];
  return (mayMove && isBuried(all) ? neededFirst(all) : all).slice(0, MOST_ENTRIES);
}

function neededFirst(entries: InboxItem[]): InboxItem[] {
  return entries.toSorted((a, b) => Number(needsReader(b)) - Number(needsReader(a)));
}

/** Whether a request that needs the reader stands below one that does not. */
export function isBuried(entries: InboxItem[]): boolean {
  const first = entries.findIndex(waitsForOthers);
  return first >= 0 && entries.slice(first).some(needsReader);
}

function needsReader({ isOpen, request }: InboxItem): boolean {
  return isOpen && request.needsYou === true;
}

function waitsForOthers({ isOpen, request }: InboxItem): boolean {
  return isOpen && request.needsYou === false;
}

export interface LiveEntries<Page> {
  /** The latest reply, once there is one. */
  page?: Page;
  entries: InboxItem[];
  error?: CountersignError;
  refresh(): Promise<unknown>;
  /** Clears the closed requests, and puts first those that need the reader. */
  rearrange(): void;
}

interface EntryOptions<Page> {
  isFinal?(page: Page): boolean;
  /** Whether nobody is about to click in the list. */
  mayMove?(): boolean;
}

/** The approval requests at `path`, kept up to date while the tab is visible. */
export function useEntries<Page extends InboxPage>(
  path: string,
  load: (path: string) => Promise<Page>,
  { isFinal, mayMove }: EntryOptions<Page>,
): LiveEntries<Page> {
  // Not SWR's cached page: the time left in it is as old as the cache.
  const [page, setPage] = useState<Page>();
  const [entries, setEntries] = useState<InboxItem[]>([]);
  const { error, mutate } = useSWR<Page, CountersignError>(path, load, {
    ...POLLING,
    refreshInterval: page && isFinal?.(page) ? 0 : REFRESH_MS,
    onSuccess(loaded) {
      const [now, isIdle] = [Date.now(), mayMove?.()];
      setPage(loaded);
      setEntries((shown) => mergeEntries(shown, loaded.approvals, now, isIdle));
    },
  });
  const rearrange = (): void => setEntries((all) => neededFirst(all.filter((it) => it.isOpen)));
  return { page, entries, error, refresh: () => mutate(), rearrange };
}
