import useSWRInfinite from "swr/infinite";
import type { CountersignError } from "../core/protocol/errors.ts";
import { useSession } from "./session.ts";

const PAGE_SIZE = 25;

export interface Pages<T> {
  items?: T[];
  error?: CountersignError;
  retry(): Promise<unknown>;
  /** Absent on the last page. */
  more?(): void;
}

/** A paged list, whose items are under `name`. It is read again when `version` changes. */
export function usePages<Name extends string, T>(
  path: string,
  name: Name,
  version?: number,
): Pages<T> {
  type Page = Record<Name, T[]> & { next: string | null };
  const { api } = useSession();
  const { data, error, mutate, setSize } = useSWRInfinite<Page, CountersignError>(
    (_, previous: Page | null) => {
      if (previous?.next === null) return null;
      return [`${path}?limit=${PAGE_SIZE}${previous ? `&after=${previous.next}` : ""}`, version];
    },
    ([url]: [string]) => api.get<Page>(url),
    // A row that was changed a moment ago may be on any page.
    {
      revalidateAll: true,
      revalidateOnMount: true,
      dedupingInterval: 0,
      keepPreviousData: true,
      persistSize: true,
    },
  );
  return {
    items: data?.flatMap((page) => page[name]),
    error,
    retry: () => mutate(),
    more: data?.at(-1)?.next ? () => setSize(data.length + 1) : undefined,
  };
}
