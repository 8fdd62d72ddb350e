import { type ReactNode, useState } from "react";
import useSWR from "swr";
import type { ApprovalStatus } from "../../../core/protocol/approvals.ts";
import type { CountersignError } from "../../../core/protocol/errors.ts";
import { describeOutcome } from "../../../core/protocol/wording.ts";
import { POLLING, poll, REFRESH_MS } from "../../polling.ts";
import { hrefOf } from "../../route.ts";
import { useSession } from "../../session.ts";

/** `hidden`: the gateway no longer shows this request to the reader. */
export type KnownStatus = ApprovalStatus | { status: "hidden" };

export function describeStatus(known: KnownStatus, reader: string): string {
  switch (known.status) {
    case "pending":
      return known.approvedBy.includes(reader)
        ? "You allowed it. It waits for others"
        : "Still open, on another page";
    case "unknown":
      return "Closed. Outcome not known";
    case "hidden":
      return "You may no longer answer";
    default:
      return describeOutcome(known, reader);
  }
}

/** What a closed request offers: its replacement, a last chance to deny it, or else its events. */
export function OutcomeLink({ id, status }: { id: string; status?: KnownStatus }): ReactNode {
  const { may } = useSession().me;
  if (status?.status === "replaced") {
    return <a href={hrefOf(["inbox", status.replacedBy])}>Open the new request</a>;
  }
  if (status?.status === "approved" && status.claimBy) return <LateDenial id={id} />;
  return may.readAudit && <a href={hrefOf(["audit", "request", id])}>Outcome</a>;
}

/** The polled status shows what came of it. A conflict means that the call was settled first. */
function LateDenial({ id }: { id: string }): ReactNode {
  const { api } = useSession();
  const [state, setState] = useState<"idle" | "sending" | "unconfirmed">("idle");
  function deny(): void {
    if (state === "sending") return;
    setState("sending");
    api
      .send("POST", `/v1/approvals/${encodeURIComponent(id)}`, { body: { allow: false } })
      .catch(({ code }: CountersignError) => code === "conflict" || setState("unconfirmed"));
  }
  const labels = {
    idle: "Deny it instead",
    sending: "Denying…",
    unconfirmed: "Not confirmed. Deny again",
  };
  return (
    <button type="button" className="link" aria-disabled={state === "sending"} onClick={deny}>
      {labels[state]}
    </button>
  );
}

/**
 * An approval request's status, polled until it is final. Nothing is asked while `revision` is null.
 * When `revision` changes, an earlier "pending" is dropped, since it may predate the change.
 */
export function useStatus(id: string, revision: string | null): KnownStatus | undefined {
  const { api } = useSession();
  const path = `/v1/approvals/${encodeURIComponent(id)}/status`;
  const [closed, setClosed] = useState<ApprovalStatus>();
  const { data, error } = useSWR<ApprovalStatus, CountersignError>(
    revision === null ? null : [path, revision],
    () => poll<ApprovalStatus>(api, path),
    {
      ...POLLING,
      refreshInterval,
      onSuccess(latest) {
        if (latest.status !== "pending") setClosed(latest);
      },
    },
  );
  return closed ?? (error?.code === "not_found" ? { status: "hidden" } : data);
}

function refreshInterval(latest: ApprovalStatus | undefined): number {
  return latest && ["released", "denied", "replaced"].includes(latest.status) ? 0 : REFRESH_MS;
}
