/** Searches the blocks that have left D1. They have no index, so it reads them in order. */
import type { AuditEvent } from "../../core/audit/event.ts";
import type { Archive } from "./archive.ts";
import type { LoggedEvent } from "./blocks.ts";
import type { TenantLog } from "./progress.ts";
import { type AuditPage, type AuditSearch, boundsOf, FIELDS, PAGE_BYTES } from "./search.ts";

/** What one request reads. A search for something rare goes on in the next. */
const SCAN = { blocks: 100, bytes: 32 * 1024 * 1024 };

type Bounds = ReturnType<typeof boundsOf>;
/** `end` is how far the log has been looked at, once a block's `events` have been. */
type Blocks = AsyncGenerator<{ events: LoggedEvent[]; bytes: number; end: number }>;

/** `archive` is called only if the search reaches into it. */
export async function searchArchive(
  archive: () => Archive,
  log: TenantLog,
  search: AuditSearch,
): Promise<AuditPage> {
  const asked = boundsOf({ ...search, floor: log.prunedThrough });
  const bounds = { ...asked, below: Math.min(asked.below, log.evictedThrough + 1) };
  const page: AuditPage = { events: [], seqs: [], next: asked.start, more: true };
  if (bounds.above + 1 >= bounds.below) return { ...page, more: false };

  const blocks = (search.order === "newest" ? backwards : forwards)(archive(), log, bounds);
  const left = { ...SCAN, pageBytes: PAGE_BYTES };
  for await (const { events, bytes, end } of blocks) {
    for (const { seq, event } of events) {
      if (seq <= bounds.above || seq >= bounds.below || !matches(event, search)) continue;
      if (page.events.length === search.limit || left.pageBytes <= 0) return page;
      left.pageBytes -= JSON.stringify(event).length;
      page.events.push(event);
      page.seqs.push(seq);
      page.next = seq;
    }
    page.next = end;
    left.bytes -= bytes;
    if (--left.blocks === 0 || left.bytes <= 0) return page;
  }
  return { ...page, more: false };
}

async function* forwards(
  archive: Archive,
  { tenantId, evictedThrough }: TenantLog,
  { above, below }: Bounds,
): Blocks {
  for (let after = above; after + 1 < below; ) {
    const throughs = (await archive.list(tenantId, after, SCAN.blocks)).filter(
      (it) => it <= evictedThrough,
    );
    if (throughs.length === 0) return;
    for (const through of throughs) {
      after = Math.min(through, below - 1);
      yield { ...(await archive.read(tenantId, through)), end: after };
      if (through + 1 >= below) return;
    }
  }
}

/** R2 lists only forwards, so this follows each block to the one before it. */
async function* backwards(
  archive: Archive,
  { tenantId, evictedThrough }: TenantLog,
  { above, below }: Bounds,
): Blocks {
  const [holder = evictedThrough] =
    below > evictedThrough ? [] : await archive.list(tenantId, below - 2, 1);
  for (let through = holder; through > above; ) {
    const { events, bytes, after } = await archive.read(tenantId, through);
    yield { events: events.reverse(), bytes, end: Math.min(after + 1, below) };
    through = after;
  }
}

/** The same test as `search.ts` puts to D1. */
function matches(event: AuditEvent, search: AuditSearch): boolean {
  const { q, since = -Infinity, until = Infinity } = search;
  const valueAt = (field: (typeof FIELDS)[number]): unknown =>
    field === "resourceId" ? event.resource.id : event[field];
  if (FIELDS.some((field) => search[field] !== undefined && search[field] !== valueAt(field)))
    return false;
  const at = Date.parse(event.at);
  if (at < since || at >= until) return false;
  if (q === undefined) return true;
  const texts = [event.summary ?? "", event.input ? JSON.stringify(event.input) : ""];
  return texts.some((text) => lowerAscii(text).includes(lowerAscii(q)));
}

function lowerAscii(text: string): string {
  return text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}
