import { useMemo, useSyncExternalStore } from "react";

/** `#/inbox/auth_1?a=b` has the page `inbox`, the rest `["auth_1"]` and the query `a=b`. */
export interface HashRoute {
  page: string;
  rest: string[];
  query: URLSearchParams;
}

export function useRoute(): HashRoute {
  const hash = useSyncExternalStore(onHashChange, () => location.hash);
  return useMemo(() => parseRoute(hash), [hash]);
}

/** Empty values are left out. */
export function searchOf(query: Record<string, string | undefined>): URLSearchParams {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) if (value) search.set(name, value);
  return search;
}

/** An address for a link or for `navigate`. */
export function hrefOf(path: string[], query: Record<string, string | undefined> = {}): string {
  const search = searchOf(query);
  return `#/${path.map(encodeURIComponent).join("/")}${search.size > 0 ? `?${search}` : ""}`;
}

export function navigate(href: string, { replace = false } = {}): void {
  if (replace) location.replace(href);
  else location.assign(href);
}

function onHashChange(notify: () => void): () => void {
  addEventListener("hashchange", notify);
  return () => removeEventListener("hashchange", notify);
}

function parseRoute(hash: string): HashRoute {
  const [, path = "", search] = hash.match(/^#?\/?([^?]*)(.*)$/s) ?? [];
  const [page = "", ...rest] = path.split("/").filter(Boolean).map(decodeSegment);
  return { page, rest, query: new URLSearchParams(search) };
}

function decodeSegment(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    // A link that was cut short in the middle of an escape names nothing, which its page will say.
    return segment;
  }
}
