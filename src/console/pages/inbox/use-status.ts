import { useState } from "react";
import useSWR from "swr";
import type { ApprovalStatus } from "../../../core/protocol/approvals.ts";
import type { CountersignError } from "../../../core/protocol/errors.ts";
import { useSession } from "../../session.ts";
import { POLLING, REFRESH_MS } from "./use-entries.ts";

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
