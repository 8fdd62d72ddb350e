import type { ReactNode } from "react";
import type { AuditEvent } from "../../../core/audit/event.ts";
import { abridge } from "../../../core/protocol/text.ts";
import { searchOf } from "../../route.ts";
import { useApi, useSession } from "../../session.ts";
import { ExactText } from "../../ui/exact-text.tsx";
import { ErrorNotice, Loading } from "../../ui/notice.tsx";
import { Table } from "../../ui/table.tsx";
import { answererOf, EventBadges } from "./event-label.tsx";
import { Filters } from "./filters.tsx";
import { formatSecond } from "./format.ts";
import type { Range } from "./period.tsx";
import { SealSummary } from "./seal-status.tsx";
import { type EventPage, timelineHref } from "./timeline.tsx";
import { filtersOf, hrefWith, isFiltered, useView } from "./view.ts";

const HEADING = "audit-events";
/** A call’s timeline shows its audited fields whole. */
const FIELDS_LENGTH = 200;

/** For a link that changes the list from somewhere out of its sight. */
export function showEvents(): void {
  const heading = document.getElementById(HEADING);
  heading?.focus({ preventScroll: true });
  heading?.scrollIntoView();
}

export function Events({ range }: { range: Range }): ReactNode {
  const view = useView();
  const { after } = view;
  const search = searchOf({ ...filtersOf(view), ...range, order: "newest", limit: "50", after });
  const path = `${useSession().tenantPath}/audit?${search}`;
  const { data: page, error, mutate } = useApi<EventPage>(path, { revalidateOnFocus: false });
  return (
    <section className="stack audit-log" aria-labelledby={HEADING}>
      <h2 id={HEADING} tabIndex={-1}>
        Events
      </h2>
      <p className="muted">Newest first. A tool’s name leads to that call’s timeline.</p>
      <SealSummary />
      <Filters />
      <ErrorNotice error={error} retry={mutate} />
      {page ? <EventTable page={page} /> : !error && <Loading />}
      {(after || page?.more) && (
        <nav className="row" aria-label="Pages of events">
          {after && (
            <a href={hrefWith(view, {})} onClick={showEvents}>
              Newest events
            </a>
          )}
          {page?.more && (
            <a href={hrefWith(view, { after: page.next })} onClick={showEvents}>
              Older events
            </a>
          )}
        </nav>
      )}
    </section>
  );
}

function EventTable({ page: { events, more, unsealed } }: { page: EventPage }): ReactNode {
  const view = useView();
  if (events.length === 0) {
    const none = isFiltered(view) ? "No events match in this period." : "No events in this period.";
    return (
      <p role="status" className="empty">
        {more ? "Nothing in this part of the log. The search goes on under “Older events”." : none}
      </p>
    );
  }
  return (
    <Table
      className="audit-events"
      aria-labelledby={HEADING}
      headings={["Time", "Event", "Tool or resource", "Requester", "Detail"]}
    >
      {events.map((event) => (
        <EventRow key={event.id} event={event} isUnsealed={unsealed?.includes(event.id)} />
      ))}
    </Table>
  );
}

function EventRow({ event, isUnsealed }: { event: AuditEvent; isUnsealed?: boolean }): ReactNode {
  const { at, action, resource, principalId, reason, summary, input = {}, via } = event;
  const { type, id } = resource;
  const name = type === "tool" && id ? id : [action, type, id].filter(Boolean).join(" ");
  const timeline = timelineHref(event, useView());
  const fields = Object.entries(input).map(([path, value]) => `${path} ${JSON.stringify(value)}`);
  const answerer = answererOf(event);
  return (
    <tr>
      <td className="muted">
        <time dateTime={at}>{formatSecond(at)}</time>
        {isUnsealed && <p>Not sealed yet</p>}
      </td>
      <td>
        <EventBadges event={event} />
      </td>
      <td>
        {timeline ? (
          <a href={timeline}>
            <ExactText text={name} />
          </a>
        ) : (
          <ExactText text={name} />
        )}
      </td>
      <td>
        <ExactText text={principalId} />
      </td>
      <td>
        {summary && (
          <p>
            <ExactText text={summary} />
          </p>
        )}
        {fields.length > 0 && (
          <p className="muted">
            <ExactText text={abridge(fields.join(", "), FIELDS_LENGTH).toWellFormed()} />
          </p>
        )}
        {answerer && (
          <p>
            by{" "}
            <strong>
              <ExactText text={answerer} />
            </strong>
            {via && ` via ${via}`}
          </p>
        )}
        {reason && (
          <p className="muted">
            <ExactText text={reason} />
          </p>
        )}
      </td>
    </tr>
  );
}
