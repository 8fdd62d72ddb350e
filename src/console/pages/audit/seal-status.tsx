import type { ReactNode } from "react";
import type { SealStatus } from "../../../core/audit/chain.ts";
import { useApi, useSession } from "../../session.ts";
import { formatCount, formatSecond } from "./format.ts";

/** What the gateway says. Only `countersign audit verify`, with the public key, proves it. */
export function SealSummary(): ReactNode {
  const path = `${useSession().tenantPath}/audit/seal`;
  const { data, error } = useApi<SealStatus>(path, { revalidateOnFocus: false });
  if (error) return <p className="muted">Could not learn what is sealed.</p>;
  if (!data) return <p className="muted">Looking up what is sealed…</p>;
  const { sealing, size, pruned, sealedAt } = data;
  if (!sealing) {
    return (
      <p className="muted">
        New events are not sealed, since the gateway has no <code>AUDIT_SIGNING_KEY</code>.
      </p>
    );
  }
  if (!sealedAt) return <p className="muted">No event is sealed yet.</p>;
  return (
    <p className="muted">
      Sealed events: {formatCount(size - pruned)}, the last at {formatSecond(sealedAt)}. This page
      does not check them; <code>countersign audit verify</code> does.
    </p>
  );
}
