export interface PageRequest {
  /** An earlier page's `next`. */
  after?: number;
  limit: number;
}

export interface Page<Item> {
  items: Item[];
  /** The version of the page's last row, if more rows follow. */
  next: number | undefined;
}

/** Makes a page from a query that asked for one row more than `limit`. */
export function pageOf<Item extends { version: number }>(rows: Item[], limit: number): Page<Item> {
  const items = rows.slice(0, limit);
  return { items, next: rows.length > limit ? items.at(-1)?.version : undefined };
}
