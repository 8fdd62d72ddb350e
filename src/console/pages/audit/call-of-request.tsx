import { type ReactNode, useEffect } from "react";
import { REFRESH_MS } from "../../polling.ts";
import { navigate, searchOf } from "../../route.ts";
import { useApi, useSession } from "../../session.ts";
import { ErrorNotice, Loading } from "../../ui/notice.tsx";
import { type EventPage, timelineHref } from "./timeline.tsx";

/** Leads to the timeline of the call that an approval request was about. */
export function CallOfRequest({ authorizationId }: { authorizationId: string }): ReactNode {
  const path = `${useSession().tenantPath}/audit?${searchOf({ authorizationId, limit: "1" })}`;
  const { data, error, mutate } = useApi<EventPage>(path, { refreshInterval: REFRESH_MS });
  const [event] = data?.events ?? [];
  const timeline = event && timelineHref(event);
  useEffect(() => {
    if (timeline) navigate(timeline, { replace: true });
  }, [timeline]);

  if (error) return <ErrorNotice error={error} retry={mutate} />;
  if (!data || timeline) return <Loading />;
  return (
    <div className="empty">
      <h1>The log has nothing on this request</h1>
      <p>Its events may still be on their way, or may have expired.</p>
    </div>
  );
}
