import { Fragment, type ReactNode, useEffect, useRef } from "react";
import { groupByCall, isEnding } from "../../../core/audit/calls.ts";
import type { AuditEvent } from "../../../core/audit/event.ts";
import { hrefOf, searchOf } from "../../route.ts";
import { useApi, useSession } from "../../session.ts";
import { ExactText } from "../../ui/exact-text.tsx";
import { ErrorNotice, Loading } from "../../ui/notice.tsx";
import { Arguments } from "../../ui/request-details.tsx";
import { answererOf, EventBadges, labelOf } from "./event-label.tsx";
import { formatSecond, formatWait } from "./format.ts";
import type { View } from "./view.ts";

const REFRESH_MS = 3000;

export function CallTimeline({
  eventId,
  query,
}: {
  eventId: string;
  query: URLSearchParams;
}): ReactNode {
  const ids = Object.fromEntries(CALL_IDS.map((id) => [id, query.get(id) ?? undefined]));
  const path = `${useSession().tenantPath}/audit?${searchOf({ ...ids, limit: "1000" })}`;
  const { data, error, mutate } = useApi<EventPage>(path, {
    refreshInterval: (page) => (page && isOpen(callWith(eventId, page.events)) ? REFRESH_MS : 0),
  });
  const list = Object.fromEntries(new URLSearchParams(query.get("list") ?? ""));
  const call = callWith(eventId, data?.events ?? []);
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus(), []);

  return (
    <>
      <div className="page-header">
        <h1 ref={heading} tabIndex={-1}>
          One call
        </h1>
        <a href={hrefOf(["audit"], list)}>All events</a>
      </div>
      <ErrorNotice error={error} retry={mutate} />
      {!data && !error && <Loading />}
      {data?.more && (
        <p className="notice held">
          The search stopped before the end of the log, so later events of this call may be missing.
        </p>
      )}
      {data && call.length === 0 && (
        <div className="empty">
          <h2>This call was not found</h2>
          <p>The link may be incomplete or of another tenant, or its events may have expired.</p>
        </div>
      )}
      {call[0] && (
        <div className="audit-timeline">
          <Steps call={call} first={call[0]} />
          <Particulars call={call} first={call[0]} />
        </div>
      )}
    </>
  );
}

function isOpen(call: AuditEvent[]): boolean {
  return call.length > 0 && !call.some(isEnding);
}

interface CallProps {
  call: AuditEvent[];
  first: AuditEvent;
}

function Steps({ call, first }: CallProps): ReactNode {
  return (
    <section className="card stack" aria-labelledby="audit-tool">
      <h2 id="audit-tool">
        <ExactText text={first.resource.id ?? first.resource.type} />
      </h2>
      {first.observed && (
        <p className="notice">
          This agent is in observe mode. The call was let through, whatever the policy said of it.
        </p>
      )}
      <ol className="audit-steps">
        {call.map((event) => (
          <Step key={event.id} event={event} call={call} />
        ))}
        {isOpen(call) && <li className="muted">The log has no result for this call yet.</li>}
      </ol>
    </section>
  );
}

function Step({ event, call }: { event: AuditEvent; call: AuditEvent[] }): ReactNode {
  const before = call[call.indexOf(event) - 1];
  const { at, reason, input, waitedMs, ruleId, policyVersion } = event;
  const person = before ? answererOf(event) : event.principalId;
  const remarks = [
    waitedMs !== undefined && `after ${formatWait(waitedMs)}`,
    event.via && `via ${event.via}`,
    event.kind === "denied" && event.code,
    ruleId && event.kind !== "obligation" && `rule ${ruleId}`,
    policyVersion !== before?.policyVersion && `policy version ${policyVersion}`,
  ].filter(Boolean);
  return (
    <li className={labelOf(event).tone}>
      <p>
        <EventBadges event={event} />
        {person && (
          <>
            {before ? " by " : " for "}
            <strong>
              <ExactText text={person} />
            </strong>
          </>
        )}
        {isVoided(event, call) && ", and voided by a later edit"}
      </p>
      {reason && (
        <p>
          <ExactText text={reason} />
        </p>
      )}
      {event.summary && event.summary !== before?.summary && (
        <p>
          <ExactText text={event.summary} />
        </p>
      )}
      {input && event.inputDigest !== before?.inputDigest && <Arguments value={input} />}
      <p className="muted">
        <time dateTime={at}>{formatSecond(at)}</time>
        {remarks.map((remark) => ` · ${remark}`)}
      </p>
    </li>
  );
}

function Particulars({ call, first }: CallProps): ReactNode {
  const all = (field: (typeof CALL_IDS)[number] | "authorizationId" | "inputDigest"): string[] => [
    ...new Set(call.flatMap((event) => event[field] ?? [])),
  ];
  const particulars = {
    Requester: [first.principalId],
    "Approved by": approversOf(call),
    "Denied by": call.flatMap((event) => (event.kind === "denied" && event.approverId) || []),
    Agent: first.agent ? [first.agent] : [],
    Call: all("callId"),
    "Approval request": all("authorizationId"),
    Conversation: first.conversationId ? [first.conversationId] : [],
    Run: all("runId"),
    "Tool call": all("toolCallId"),
    "Digest of the arguments": all("inputDigest"),
  };
  return (
    <section className="card stack" aria-label="Particulars">
      <dl className="audit-particulars">
        {Object.entries(particulars)
          .filter(([, values]) => values.length > 0)
          .map(([name, values]) => (
            <Fragment key={name}>
              <dt className="muted">{name}</dt>
              {values.map((value) => (
                <dd key={value}>
                  <ExactText text={value} />
                </dd>
              ))}
            </Fragment>
          ))}
      </dl>
      <p className="muted">
        Of the arguments, the log keeps only the tool’s <code>summary</code> and{" "}
        <code>auditFields</code>.
      </p>
    </section>
  );
}

export interface EventPage {
  events: AuditEvent[];
  next: string;
  more: boolean;
  /** Absent if nothing is sealed here. */
  unsealed?: string[];
}

/** What a call's events are searched by. The log has an index on the first two. */
const CALL_IDS = ["conversationId", "principalId", "callId", "runId", "toolCallId"] as const;

/** `view` is the list that it is reached from, which “All events” leads back to. */
export function timelineHref(event: AuditEvent, view: View = {}): string | undefined {
  if (event.toolCallId === undefined) return undefined;
  const { conversationId, principalId, callId, runId, toolCallId } = event;
  // A deferred call spans runs. The events of 0.1.0 have no `callId`, and stay in one.
  const call = callId === undefined ? { runId, toolCallId } : { callId };
  const place = { tenant: event.tenantId, zone: view.zone, list: `${searchOf(view)}` };
  return hrefOf(["audit", event.id], { conversationId, principalId, ...call, ...place });
}

/** Models reuse a `toolCallId`, so the events that a search for one finds can be of several calls. */
export function callWith(eventId: string, events: AuditEvent[]): AuditEvent[] {
  return groupByCall(events).find((call) => call.some(({ id }) => id === eventId)) ?? [];
}

/** An edit voids the approvals of the earlier arguments. */
function isVoided(event: AuditEvent, call: AuditEvent[]): boolean {
  const lastEdit = call.findLastIndex(({ code }) => code === "edited");
  return event.kind === "approved" && call.indexOf(event) < lastEdit;
}

/** Those whose approval still counts. */
function approversOf(call: AuditEvent[]): string[] {
  const answers = call.filter((event) => event.kind === "approved" && !isVoided(event, call));
  return [...new Set(answers.flatMap(({ approverId }) => approverId ?? []))];
}
