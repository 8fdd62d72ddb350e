import { type ReactNode, useEffect, useState } from "react";
import { DAY_MS, HOUR_MS } from "../../../core/protocol/time.ts";
import { navigate } from "../../route.ts";
import { hrefWith, useView, type View } from "./view.ts";
import { isZone, OWN_ZONE, timeOf, wallClockAt } from "./zones.ts";

const PERIODS = {
  hour: "Last hour",
  day: "Last 24 hours",
  week: "Last 7 days",
  month: "Last 30 days",
  dates: "Between dates",
};
export type Period = keyof typeof PERIODS;

/** In ISO 8601. With no `until` it ends now. */
export type Range = { since: string; until?: string };

function periodOf({ period = "" }: View): Period {
  return Object.hasOwn(PERIODS, period) ? (period as Period) : "week";
}

/** The zone whose days and hours the view counts. It is in the address, so every reader gets the same events. */
export function zoneOf({ zone }: View): string {
  return zone && isZone(zone) ? zone : OWN_ZONE;
}

/** Starts on a round time, since the chart's bars are counted from there. */
export function rangeOf(view: View, now: Date): Range | undefined {
  const zone = zoneOf(view);
  const wallMs = wallClockAt(zone, now).getTime();
  const last = (lengthMs: number, stepMs: number): Range => ({
    since: timeOf(zone, wallMs - (wallMs % stepMs) - lengthMs).toISOString(),
  });
  switch (periodOf(view)) {
    case "hour":
      return last(HOUR_MS, HOUR_MS / 12);
    case "day":
      return last(DAY_MS, HOUR_MS);
    case "week":
      return last(6 * DAY_MS, DAY_MS);
    case "month":
      return last(29 * DAY_MS, DAY_MS);
    case "dates": {
      const [first, end] = [Date.parse(`${view.from}T00:00Z`), Date.parse(`${view.to}T24:00Z`)];
      if (!(first < end)) return undefined;
      return { since: timeOf(zone, first).toISOString(), until: timeOf(zone, end).toISOString() };
    }
  }
}

export function PeriodPicker({ range }: { range: Range | undefined }): ReactNode {
  const view = useView();
  const [draft, setDraft] = useState(view);
  // Back and links change the address too, and the fields must follow.
  useEffect(() => setDraft(view), [view]);
  const dateOf = (time: Date): string => wallClockAt(zoneOf(view), time).toISOString().slice(0, 10);

  function pick(period: string): void {
    const today = new Date();
    const from = period === "dates" ? dateOf(range ? new Date(range.since) : today) : undefined;
    navigate(hrefWith(view, { period, from, to: from && dateOf(today) }));
  }

  const dateField = (name: "from" | "to", label: string): ReactNode => (
    <input
      type="date"
      aria-label={label}
      value={draft[name] ?? ""}
      onChange={({ target }) => {
        setDraft({ ...draft, [name]: target.value });
        navigate(hrefWith(view, { [name]: target.value }), { replace: true });
      }}
    />
  );

  return (
    <>
      <select
        aria-label="Period"
        value={periodOf(view)}
        onChange={({ target }) => pick(target.value)}
      >
        {Object.entries(PERIODS).map(([period, label]) => (
          <option key={period} value={period}>
            {label}
          </option>
        ))}
      </select>
      {periodOf(view) === "dates" && (
        <span className="row">
          {dateField("from", "First day")} to {dateField("to", "Last day")}
        </span>
      )}
    </>
  );
}
