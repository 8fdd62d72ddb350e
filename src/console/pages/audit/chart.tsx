import { type ReactNode, useState } from "react";
import { type AuditStats, OUTCOMES, type Outcome } from "../../../core/audit/stats.ts";
import { DAY_MS, HOUR_MS } from "../../../core/protocol/time.ts";
import { formatCount, formatDay, formatMinute } from "./format.ts";

const LABELS: Record<Outcome, string> = {
  unasked: "Ran unasked",
  approved: "Approved",
  rejected: "Denied by a person",
  lapsed: "Unanswered",
  refused: "Refused by policy",
};

type Bucket = AuditStats["buckets"][number];

const sum = (counts: number[]): number => counts.reduce((total, count) => total + count, 0);

export function Chart({ stats: { buckets, bucketMs } }: { stats: AuditStats }): ReactNode {
  const [shown, setShown] = useState<readonly Outcome[]>(OUTCOMES);
  const toggle = (outcome: Outcome): void =>
    setShown(OUTCOMES.filter((it) => shown.includes(it) !== (it === outcome)));
  const top = axisTop(Math.max(...buckets.map((bucket) => sum(shown.map((it) => bucket[it])))));
  const timeOf = ({ at }: Bucket): string => (bucketMs < DAY_MS ? formatMinute(at) : dayOf(at));
  const ticks = new Set([buckets[0], buckets[Math.floor(buckets.length / 2)], buckets.at(-1)]);

  return (
    <section className="card stack" aria-labelledby="audit-outcomes">
      <h2 id="audit-outcomes">How calls ended</h2>
      <fieldset className="audit-legend">
        <legend className="screen-reader-only">Outcomes to draw</legend>
        {OUTCOMES.map((outcome) => (
          <label key={outcome} data-outcome={outcome}>
            <input
              type="checkbox"
              checked={shown.includes(outcome)}
              onChange={() => toggle(outcome)}
            />
            {LABELS[outcome]} <strong>{formatCount(sum(buckets.map((it) => it[outcome])))}</strong>
          </label>
        ))}
      </fieldset>
      <div
        className="audit-chart"
        role="img"
        aria-label="Outcomes over time. The table below has the figures."
      >
        <div className="scale">
          {[top, top / 2, 0].map((count) => (
            <span key={count}>{formatCount(count)}</span>
          ))}
        </div>
        <div className="bars">
          {buckets.map((bucket) => (
            <div
              key={bucket.at}
              title={[timeOf(bucket), ...shown.map((it) => `${LABELS[it]}: ${bucket[it]}`)].join(
                "\n",
              )}
            >
              {shown
                .filter((outcome) => bucket[outcome] > 0)
                .map((outcome) => (
                  <span
                    key={outcome}
                    data-outcome={outcome}
                    style={{ height: `${(100 * bucket[outcome]) / top}%` }}
                  />
                ))}
            </div>
          ))}
        </div>
        <div className="times">
          {[...ticks].map((bucket) => bucket && <span key={bucket.at}>{timeOf(bucket)}</span>)}
        </div>
      </div>
      <details>
        <summary>Show as a table</summary>
        <BucketTable buckets={buckets} timeOf={timeOf} />
      </details>
    </section>
  );
}

function BucketTable(props: { buckets: Bucket[]; timeOf(bucket: Bucket): string }): ReactNode {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <section className="table-scroll" aria-label="Outcomes over time" tabIndex={0}>
      <table className="table">
        <thead>
          <tr>
            <th scope="col">From</th>
            {OUTCOMES.map((outcome) => (
              <th key={outcome} scope="col" className="number">
                {LABELS[outcome]}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {props.buckets.map((bucket) => (
            <tr key={bucket.at}>
              <th scope="row">{props.timeOf(bucket)}</th>
              {OUTCOMES.map((outcome) => (
                <td key={outcome} className="number">
                  {formatCount(bucket[outcome])}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

/** Once the clocks have gone back, a bar of 24 hours starts an hour before its day does. */
function dayOf(at: string): string {
  return formatDay(new Date(Date.parse(at) + HOUR_MS).toISOString());
}

/** A round number, at least `most`, whose half is whole. */
function axisTop(most: number): number {
  const step = most > 10 ? 10 ** Math.floor(Math.log10(most)) : 2;
  return Math.max(step, Math.ceil(most / step) * step);
}
