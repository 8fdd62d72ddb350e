import { type ReactNode, useEffect } from "react";
import { hrefOf, navigate, searchOf, useRoute } from "../../route.ts";
import "./audit.css";
import "./chart.css";
import { useSWRConfig } from "swr";
import type { AuditStats } from "../../../core/audit/stats.ts";
import { useApi, useSession } from "../../session.ts";
import { ExactText } from "../../ui/exact-text.tsx";
import { ErrorNotice, Loading } from "../../ui/notice.tsx";
import { CallOfRequest } from "./call-of-request.tsx";
import { Chart } from "./chart.tsx";
import { Events } from "./events.tsx";
import { formatMinute } from "./format.ts";
import { PeriodPicker, type Range, rangeOf, zoneOf } from "./period.tsx";
import { CallTimeline } from "./timeline.tsx";
import { Tools } from "./tools.tsx";
import { UnknownCalls } from "./unknown-calls.tsx";
import { hrefWith, useView } from "./view.ts";
import { OWN_ZONE } from "./zones.ts";

export function AuditPage(): ReactNode {
  const { rest, query } = useRoute();
  const [eventId, authorizationId] = rest;
  const { tenantId } = useSession();
  const view = useView();
  // The address names the tenant and the time zone, so that it means the same to whoever is sent it.
  useEffect(() => {
    if (authorizationId || (view.tenant && view.zone)) return;
    navigate(hrefOf(["audit", ...rest], { tenant: tenantId, zone: OWN_ZONE, ...view }), {
      replace: true,
    });
  }, [authorizationId, rest, tenantId, view]);

  if (view.tenant && view.tenant !== tenantId) {
    return (
      <div className="empty">
        <h1>This link is to another tenant’s log</h1>
        <p>
          It is about <ExactText text={view.tenant} />.{" "}
          <a href={hrefOf(["audit"])}>Open your own tenant’s</a>.
        </p>
      </div>
    );
  }
  if (authorizationId) return <CallOfRequest authorizationId={authorizationId} />;
  return eventId ? <CallTimeline key={eventId} eventId={eventId} query={query} /> : <Overview />;
}

function Overview(): ReactNode {
  const view = useView();
  const range = rangeOf(view, new Date());
  const { tenantPath } = useSession();
  const { mutate } = useSWRConfig();
  const isAudit = (path: unknown): boolean =>
    ["audit", "calls"].some((route) => `${path}`.startsWith(`${tenantPath}/${route}`));
  return (
    <>
      <div className="page-header">
        <h1>Audit</h1>
        <div className="row">
          <PeriodPicker range={range} />
          <button type="button" onClick={() => mutate(isAudit)}>
            Refresh
          </button>
        </div>
      </div>
      {zoneOf(view) !== OWN_ZONE && (
        <p className="notice">
          This period’s days are those of {zoneOf(view)}. Times are shown in your own zone.{" "}
          <a href={hrefWith(view, { zone: OWN_ZONE })}>Use your own days</a>
        </p>
      )}
      <UnknownCalls />
      {range ? (
        <>
          <Figures range={range} />
          <Events range={range} />
        </>
      ) : (
        <p role="alert" className="notice held">
          Choose a first day, and a last day that is not before it.
        </p>
      )}
    </>
  );
}

function Figures({ range }: { range: Range }): ReactNode {
  const path = `${useSession().tenantPath}/audit/stats?${searchOf(range)}`;
  // Summing is the dearest thing that D1 does, so coming back to the tab does not repeat it.
  const { data: stats, error, mutate } = useApi<AuditStats>(path, { revalidateOnFocus: false });
  if (error) return <ErrorNotice error={error} retry={mutate} />;
  if (!stats) return <Loading />;
  return (
    <>
      {!stats.complete && (
        <p className="notice held">
          This period has too many events to sum at once, or reaches into the archive. The chart and
          the tools cover only the time since {formatMinute(stats.since)}.
        </p>
      )}
      {stats.tools.length === 0 ? (
        <div className="empty">
          <h2>No tool calls in this period</h2>
          <p>
            Once agents call tools, this shows how the calls ended and how often each tool asks.
          </p>
        </div>
      ) : (
        <>
          <Chart stats={stats} />
          <Tools stats={stats} />
        </>
      )}
    </>
  );
}
