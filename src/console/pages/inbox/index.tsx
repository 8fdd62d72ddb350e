import { Activity, type ReactElement, useRef, useState } from "react";
import { hrefOf, searchOf, useRoute } from "../../route.ts";
import { LinkedRequest } from "./linked-request.tsx";
import "../../ui/approval-request.css";
import "./inbox.css";
import type { InboxPage } from "../../../core/protocol/approvals.ts";
import { poll } from "../../polling.ts";
import { useSession } from "../../session.ts";
import { ErrorNotice, Loading } from "../../ui/notice.tsx";
import { ApprovalCard } from "./approval-card.tsx";
import { isBuried, MOST_ENTRIES, PAGE_SIZE, useEntries } from "./entries.ts";
import { useIdleTest, useScrollMemory } from "./stillness.ts";

export function Inbox(): ReactElement {
  const { rest, query } = useRoute();
  const [id] = rest;
  // The list stays behind a single request, so that Back finds its notes and its place.
  const [listed, setListed] = useState<string>();
  const after = id ? listed : (query.get("after") ?? "");
  if (after !== listed) setListed(after);
  return (
    <div className="inbox stack">
      {id && <LinkedRequest key={id} id={id} />}
      <Activity mode={id ? "hidden" : "visible"}>
        {after !== undefined && <RequestList key={after} after={after} />}
      </Activity>
    </div>
  );
}

/** One page of the inbox: those that need the reader, then the others, each oldest first. */
function RequestList({ after }: { after: string }): ReactElement {
  const { api } = useSession();
  const query = searchOf({ order: "needsYou", limit: String(PAGE_SIZE), after });
  const list = useRef<HTMLDivElement>(null);
  const load = (path: string): Promise<InboxPage> => poll(api, path);
  const live = useEntries(`/v1/approvals?${query}`, load, { mayMove: useIdleTest(list) });
  const { page, entries, error, refresh } = live;
  const closed = entries.filter(({ isOpen }) => !isOpen).length;
  const heading = useRef<HTMLHeadingElement>(null);
  useScrollMemory();

  function rearrange(): void {
    live.rearrange();
    heading.current?.focus();
    void refresh();
  }

  const offer = isBuried(entries) ? "Show what needs you" : closed > 0 && `Clear ${closed} closed`;
  return (
    <>
      <div className="inbox-heading">
        <h1 ref={heading} tabIndex={-1}>
          Inbox
        </h1>
        {offer && (
          <button type="button" className="small" onClick={rearrange}>
            {offer}
          </button>
        )}
        <p role="status" className="muted">
          {page && !error && <Counts page={page} after={after} />}
        </p>
      </div>
      {!page && !error && <Loading />}
      {page && !error && entries.length === 0 && (
        <div className="empty">
          <h2>{after ? "There are no later requests" : "Nothing is waiting for you"}</h2>
          <p>A call that you may answer appears here when it is held.</p>
        </div>
      )}
      <div ref={list} className="stack">
        {entries.map((entry) => (
          <ApprovalCard
            key={entry.request.authorizationId}
            entry={entry}
            isStale={error !== undefined}
            refresh={refresh}
          />
        ))}
      </div>
      {entries.length === MOST_ENTRIES && (
        <p className="notice">This page is full. Clear the closed requests to see new ones.</p>
      )}
      {(after || page?.next) && (
        <nav aria-label="Pages of the inbox" className="page-header">
          <span>{after && <a href={hrefOf(["inbox"])}>Back to the first page</a>}</span>
          {page?.next && <a href={hrefOf(["inbox"], { after: page.next })}>Later requests</a>}
        </nav>
      )}
      <ErrorNotice error={error} retry={refresh} />
    </>
  );
}

function Counts({ page, after }: { page: InboxPage; after: string }): ReactElement {
  const { approvals, next, needsYou = 0 } = page;
  return (
    <>
      <strong className={needsYou > 0 ? "badge held" : "badge"}>
        {needsYou} {needsYou === 1 ? "needs" : "need"} you
      </strong>{" "}
      {approvals.length} open{(after || next) && " on this page"}
    </>
  );
}
