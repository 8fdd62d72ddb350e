import { type ReactElement, useEffect, useRef } from "react";
import { hrefOf, useRoute } from "../../route.ts";
import { LinkedRequest } from "./linked-request.tsx";
import "../../ui/approval-request.css";
import "./inbox.css";
import type { InboxPage } from "../../../core/protocol/approvals.ts";
import { useSession } from "../../session.ts";
import { ErrorNotice, Loading } from "../../ui/notice.tsx";
import { ApprovalCard } from "./approval-card.tsx";
import { MOST_ENTRIES, PAGE_SIZE, useEntries } from "./entries.ts";

export function Inbox(): ReactElement {
  const { rest, query } = useRoute();
  const [id] = rest;
  const after = query.get("after") ?? "";
  return (
    <div className="inbox stack">
      {id ? <LinkedRequest key={id} id={id} /> : <RequestList key={after} after={after} />}
    </div>
  );
}

/** One page of the inbox, oldest first. */
function RequestList({ after }: { after: string }): ReactElement {
  const query = new URLSearchParams({ limit: String(PAGE_SIZE), ...(after && { after }) });
  const live = useEntries(`/v1/approvals?${query}`, useSession().api.get<InboxPage>);
  const { page, entries, error, refresh, clearClosed } = live;
  const closed = entries.filter(({ isOpen }) => !isOpen).length;
  const heading = useRef<HTMLHeadingElement>(null);

  // Cards can move safely when the tab is hidden or shown, since nobody is about to click.
  useEffect(() => {
    document.addEventListener("visibilitychange", clearClosed);
    return () => document.removeEventListener("visibilitychange", clearClosed);
  }, [clearClosed]);

  function clear(): void {
    clearClosed();
    heading.current?.focus();
    void refresh();
  }

  return (
    <>
      <div className="inbox-heading">
        <h1 ref={heading} tabIndex={-1}>
          Inbox
        </h1>
        {closed > 0 && (
          <button type="button" className="small" onClick={clear}>
            Clear {closed} closed
          </button>
        )}
        <p role="status" className="muted">
          {page && !error && countOf(page, after)}
        </p>
      </div>
      {!page && !error && <Loading />}
      {page && !error && entries.length === 0 && (
        <div className="empty">
          <h2>{after ? "There are no later requests" : "Nothing is waiting for you"}</h2>
          <p>A call that you may answer appears here when it is held.</p>
        </div>
      )}
      {entries.map((entry) => (
        <ApprovalCard
          key={entry.request.authorizationId}
          entry={entry}
          isStale={error !== undefined}
          refresh={refresh}
        />
      ))}
      {entries.length === MOST_ENTRIES && (
        <p className="notice">This page is full. Clear the closed requests to see new ones.</p>
      )}
      {(after || page?.next) && (
        <nav aria-label="Pages of the inbox" className="page-header">
          <span>{after && <a href={hrefOf(["inbox"])}>Back to the oldest</a>}</span>
          {page?.next && <a href={hrefOf(["inbox"], { after: page.next })}>Later requests</a>}
        </nav>
      )}
      <ErrorNotice error={error} retry={refresh} />
    </>
  );
}

function countOf({ approvals, next }: InboxPage, after: string): string {
  const where = after || next ? " on this page" : "";
  return `${approvals.length} open${where}${approvals.length > 1 ? ", oldest first" : ""}`;
}
