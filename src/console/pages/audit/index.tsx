import type { ReactNode } from "react";
import { useRoute } from "../../route.ts";
import "./audit.css";
import "./chart.css";
import { Overview } from "./overview.tsx";
import { CallTimeline } from "./timeline.tsx";

export function AuditPage(): ReactNode {
  const { rest, query } = useRoute();
  const [eventId] = rest;
  return eventId ? <CallTimeline key={eventId} eventId={eventId} query={query} /> : <Overview />;
}
