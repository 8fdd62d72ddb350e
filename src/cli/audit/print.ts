import { remark, writePart } from "../output/stream.ts";
import { counted } from "../output/text.ts";
import type { Format } from "./formats.ts";
import type { AuditPage } from "./pages.ts";

const PROGRESS_MS = 1000;

export interface Printed {
  count: number;
  last: AuditPage;
}

/** Undefined if the reader left before the end. */
export async function printPages(
  pages: AsyncIterable<AuditPage>,
  format: Format,
  showsProgress: boolean,
): Promise<Printed | undefined> {
  let count = 0;
  let last: AuditPage | undefined;
  let shownAt = 0;
  try {
    for await (const page of pages) {
      // The head waits for the first page, so that a refusal leaves the output empty.
      const head = last ? "" : (format.head?.() ?? "");
      if (!(await writePart(head + format.rows(page.events, count)))) return undefined;
      count += page.events.length;
      last = page;
      if (showsProgress && page.more && Date.now() - shownAt >= PROGRESS_MS) {
        const latest = page.events.at(-1);
        remark(`${counted(count, "event")} so far${latest ? `, at ${latest.at}` : ""}`);
        shownAt = Date.now();
      }
    }
  } finally {
    // Also after a failure, so that what was printed can be parsed.
    if (last && format.tail) await writePart(format.tail(last));
  }
  return last && { count, last };
}
