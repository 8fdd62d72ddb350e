import type { ReactNode } from "react";
import { navigate } from "../../route.ts";
import { hrefWith, useView, type View } from "./view.ts";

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

/** Starts on a round time of the reader's own clock, since the chart's bars are counted from there. */
export function rangeOf(view: View, now: Date): Range | undefined {
  const [year, month, day, hour] = [
    now.getFullYear(),
    now.getMonth(),
    now.getDate(),
    now.getHours(),
  ];
  const from = (start: Date): Range => ({ since: start.toISOString() });
  switch (periodOf(view)) {
    case "hour":
      return from(new Date(year, month, day, hour - 1, now.getMinutes() - (now.getMinutes() % 5)));
    case "day":
      return from(new Date(year, month, day - 1, hour));
    case "week":
      return from(new Date(year, month, day - 6));
    case "month":
      return from(new Date(year, month, day - 29));
    case "dates": {
      const [first, end] = [new Date(`${view.from}T00:00`), new Date(`${view.to}T24:00`)];
      return first < end ? { ...from(first), until: end.toISOString() } : undefined;
    }
  }
}

/** The reader's own date, as a date field spells it. */
function dateOf(time: Date): string {
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}

export function PeriodPicker({ range }: { range: Range | undefined }): ReactNode {
  const view = useView();

  function pick(period: string): void {
    const today = new Date();
    const from = period === "dates" ? dateOf(range ? new Date(range.since) : today) : undefined;
    navigate(hrefWith(view, { period, from, to: from && dateOf(today) }));
  }

  const dateField = (name: "from" | "to", label: string): ReactNode => (
    <input
      type="date"
      aria-label={label}
      defaultValue={view[name]}
      onChange={({ target }) =>
        navigate(hrefWith(view, { [name]: target.value }), { replace: true })
      }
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
