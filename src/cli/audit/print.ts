import type { AuditEvent, AuditKind } from "../../core/audit/event.ts";
import { CliError } from "../command.ts";
import { remark, writePart } from "../output/output.ts";
import { counted, harmless, render, type Style, styled } from "../output/text.ts";
import { csvHeader, csvRows } from "./csv.ts";
import type { AuditPage } from "./pages.ts";

/** How events are printed, a page at a time. All that it gives is safe for a terminal. */
export interface Format {
  head?(): string;
  /** `before` is how many events have been printed already. */
  rows(events: AuditEvent[], before: number): string;
  tail?(last: AuditPage): string;
}

const COLOURS: Partial<Record<AuditKind, Style>> = {
  denied: "red",
  misconfigured: "red",
  outcome_unknown: "red",
  obligation: "yellow",
  approved: "green",
};
const KIND_WIDTH = "outcome_unknown".length;

export const FORMATS = {
  text: { rows: (events) => events.map(lineOf).join("") },
  jsonl: { rows: (events) => events.map((event) => `${jsonOf(event)}\n`).join("") },
  csv: { head: csvHeader, rows: csvRows },
} satisfies Record<string, Format>;

/** The route's own reply, as if everything had fitted on one page. */
export const ONE_DOCUMENT: Format = {
  head: () => '{"events":[',
  rows: (events, before) =>
    events.map((event, index) => (before + index > 0 ? "," : "") + jsonOf(event)).join(""),
  tail: ({ next, more }) => `],"next":${jsonOf(next)},"more":${more}}\n`,
};

function jsonOf(value: unknown): string {
  return harmless(JSON.stringify(value));
}

function lineOf(event: AuditEvent): string {
  const { at, kind, principalId, action, resource, code, reason, approverId, input } = event;
  const details = [
    [principalId, action, resource.type, resource.id].filter(Boolean).join(" "),
    event.observed && "(observed)",
    approverId && `answered by ${approverId}${event.via ? ` via ${event.via}` : ""}`,
    [code, reason].filter(Boolean).join(": "),
    event.summary,
    input && JSON.stringify(input),
  ];
  const spans = [
    styled("dim", `${at}  `),
    styled(COLOURS[kind] ?? "reset", kind.padEnd(KIND_WIDTH)),
    `  ${details.filter(Boolean).join("  ")}`,
  ];
  return `${render(spans, process.stdout)}\n`;
}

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
  } catch (error) {
    if (!last || !(error instanceof CliError)) throw error;
    const message = `${error.message}. The output is incomplete; --after ${last.next} gives the rest`;
    throw new CliError(error.code, message, error.exitCode);
  } finally {
    // Also after a failure, so that what was printed can be parsed.
    if (last && format.tail) await writePart(format.tail(last));
  }
  return last && { count, last };
}
