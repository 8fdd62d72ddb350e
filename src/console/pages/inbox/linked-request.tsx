import type { ReactElement } from "react";
import type { InboxPage, OpenApproval } from "../../../core/protocol/approvals.ts";
import type { CountersignError, ErrorCode } from "../../../core/protocol/errors.ts";
import type { Api } from "../../api.ts";
import { poll } from "../../polling.ts";
import { hrefOf } from "../../route.ts";
import { useSession } from "../../session.ts";
import { ErrorNotice, Loading } from "../../ui/notice.tsx";
import { ApprovalCard } from "./approval-card.tsx";
import { useEntries } from "./entries.ts";
import { describeStatus, OutcomeLink, useStatus } from "./outcome.tsx";

interface Absence {
  title: string;
  detail: string;
}

const ABSENCES: Partial<Record<ErrorCode, Absence>> = {
  conflict: {
    title: "This request is closed",
    detail: "It was settled, ran out of time, or was changed and asked again.",
  },
  not_found: {
    title: "This request is not in your inbox",
    detail: "It is not yours to answer, it closed over a day ago, or the link is incomplete.",
  },
};

/** Where a webhook's link leads, on whichever page of the inbox the request is. */
export function LinkedRequest({ id }: { id: string }): ReactElement {
  const { api } = useSession();
  const live = useEntries(`/v1/approvals/${encodeURIComponent(id)}`, (path) => load(api, path), {
    isFinal: ({ absence }) => absence === ABSENCES.conflict,
  });
  const { page, entries, error, refresh } = live;
  const [entry] = entries;
  return (
    <>
      <div className="page-header">
        <h1>Inbox</h1>
        <a href={hrefOf(["inbox"])}>All pending requests</a>
      </div>
      {!page && !error && <Loading />}
      {entry && <ApprovalCard entry={entry} isStale={error !== undefined} refresh={refresh} />}
      {!entry && page?.absence && <AbsentRequest id={id} absence={page.absence} />}
      <ErrorNotice error={error} retry={refresh} />
    </>
  );
}

function AbsentRequest({ id, absence }: { id: string; absence: Absence }): ReactElement {
  const { me } = useSession();
  const status = useStatus(id, absence === ABSENCES.conflict ? "closed" : null);
  const reader = me.kind === "user" ? me.principalId : "";
  return (
    <div className="empty">
      <h2>{absence.title}</h2>
      <p role="status">{status ? describeStatus(status, reader) : absence.detail}</p>
      <OutcomeLink id={id} status={status} />
    </div>
  );
}

async function load(api: Api, path: string): Promise<InboxPage & { absence?: Absence }> {
  try {
    return { approvals: [await poll<OpenApproval>(api, path)] };
  } catch (error) {
    const absence = ABSENCES[(error as CountersignError).code];
    if (!absence) throw error;
    return { approvals: [], absence };
  }
}
