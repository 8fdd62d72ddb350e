import type { ReactNode } from "react";
import useSWR, { type SWRResponse } from "swr";
import type { CountersignError } from "../../../core/protocol/errors.ts";
import type { Me } from "../../../core/protocol/identity.ts";
import { type ActivePause, describeScope } from "../../../core/protocol/pauses.ts";
import type { Api } from "../../api.ts";
import { POLLING, poll } from "../../polling.ts";
import { hrefOf } from "../../route.ts";
import { useSession } from "../../session.ts";
import { ExactText } from "../../ui/exact-text.tsx";
import "./pauses.css";

export const PAUSES_PATH = "/v1/admin/pauses";
const REFRESH_MS = 4000;

export function maySeePauses({ may }: Me): boolean {
  return may.readPolicy || may.writePolicy;
}

/** Requested only if the user may see them, since a refusal would go into the audit log. */
export function usePauses(): SWRResponse<ActivePause[], CountersignError> {
  const { api, me } = useSession();
  return useSWR(maySeePauses(me) ? PAUSES_PATH : null, () => readAll(api), {
    ...POLLING,
    refreshInterval: REFRESH_MS,
    shouldRetryOnError: ({ code }: CountersignError) => code !== "forbidden",
  });
}

async function readAll(api: Api, after?: string): Promise<ActivePause[]> {
  const path = after ? `${PAUSES_PATH}?after=${after}` : PAUSES_PATH;
  const { pauses, next } = await poll<{ pauses: ActivePause[]; next: string | null }>(api, path);
  return next ? [...pauses, ...(await readAll(api, next))] : pauses;
}

export function PauseBanner(): ReactNode {
  const { data: [first, ...others] = [], error } = usePauses();
  if (!first) return null;
  const more = others.length > 0 ? `, and ${others.length} more` : "";
  return (
    <section className="notice bad pause-banner" aria-label="Pauses in force">
      <p role="status">
        <strong>{error ? "Last seen paused" : "Paused"}: </strong>
        <ExactText text={`${describeScope(first)} (${first.reason})${more}`} />
      </p>
      <a href={hrefOf(["pauses"])}>Details</a>
    </section>
  );
}
