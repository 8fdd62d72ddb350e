/** What the page shows is all in its address, so a view can be linked to and gone back to. */
import { useMemo } from "react";
import { hrefOf, useRoute } from "../../route.ts";

/** Named as the API names them. */
export const FILTERS = [
  "kind",
  "q",
  "resourceId",
  "principalId",
  "approverId",
  "authorizationId",
  "conversationId",
] as const;
export type AuditFilterName = (typeof FILTERS)[number];

type Setting = "tenant" | "zone" | "period" | "from" | "to" | "after";

export type View = Partial<Record<AuditFilterName | Setting, string>>;

export function useView(): View {
  const { query } = useRoute();
  return useMemo(() => Object.fromEntries(query), [query]);
}

/** A cursor belongs to its search, so any other change leads back to the first page. */
export function hrefWith(view: View, changes: View): string {
  return hrefOf(["audit"], { ...view, after: undefined, ...changes });
}

export function filtersOf(view: View): View {
  return Object.fromEntries(FILTERS.map((name) => [name, view[name]]));
}

export function isFiltered(view: View): boolean {
  return FILTERS.some((name) => view[name]);
}
