import { type ReactNode, useState } from "react";
import useSWR from "swr";
import type { ApprovalStatus } from "../../../core/protocol/approvals.ts";
import type { DenialCode } from "../../../core/protocol/decision.ts";
import type { CountersignError } from "../../../core/protocol/errors.ts";
import { hrefOf } from "../../route.ts";
import { useSession } from "../../session.ts";
import { escapeHidden } from "../../ui/exact-text.tsx";
import { POLLING, REFRESH_MS } from "./entries.ts";

const DENIALS: Partial<Record<DenialCode, string>> = {
  denied_by_person: "Denied by a person",
  timeout: "Expired",
  connection_closed: "Cancelled: the requester left",
  run_ended: "Cancelled: its run ended",
  unclaimed: "Approved, but never claimed",
  no_permission: "Refused by policy",
  restricted: "Refused by policy",
};

/** The inbox learns only of the release. Whether the tool then succeeded is in the audit log. */
export function describeStatus(known: ApprovalStatus, reader: string): string {
  switch (known.status) {
    case "pending":
      return "Still open, on another page";
    case "approved":
      if (known.claimBy)
        return known.edited ? "Edited, waiting to run" : "Approved, waiting to run";
      return known.edited ? "Edited, not yet released" : "Approved, not yet released";
    case "released":
      return known.edited ? "Released to run, as edited" : "Released to run";
    case "denied": {
      const { code, deniedBy } = known;
      if (deniedBy === undefined) return DENIALS[code] ?? `Refused: ${code}`;
      return `Denied by ${deniedBy === reader ? "you" : escapeHidden(deniedBy)}`;
    }
    case "replaced":
      return "Replaced";
    case "unknown":
      return "Closed. Outcome not known";
  }
}

/** What a closed request offers: its replacement, a last chance to deny it, or else its events. */
export function OutcomeLink({ id, status }: { id: string; status?: ApprovalStatus }): ReactNode {
  const { may } = useSession().me;
  if (status?.status === "replaced") {
    return <a href={hrefOf(["inbox", status.replacedBy])}>Open the new request</a>;
  }
  if (status?.status === "approved" && status.claimBy) return <LateDenial id={id} />;
  return may.readAudit && <a href={hrefOf(["audit"], { authorizationId: id })}>Outcome</a>;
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
export function useStatus(id: string, revision: string | null): ApprovalStatus | undefined {
  const { api } = useSession();
  const path = `/v1/approvals/${encodeURIComponent(id)}/status`;
  const [closed, setClosed] = useState<ApprovalStatus>();
  const { data } = useSWR<ApprovalStatus, CountersignError>(
    revision === null ? null : [path, revision],
    () => api.get<ApprovalStatus>(path),
    {
      ...POLLING,
      refreshInterval,
      onSuccess(latest) {
        if (latest.status !== "pending") setClosed(latest);
      },
    },
  );
  return closed ?? data;
}

function refreshInterval(latest: ApprovalStatus | undefined): number {
  return latest && ["released", "denied", "replaced"].includes(latest.status) ? 0 : REFRESH_MS;
}
