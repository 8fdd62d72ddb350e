import { type ReactNode, useState } from "react";
import { type AuditStats, callsOf, type ToolStats } from "../../../core/audit/stats.ts";
import { ExactText } from "../../ui/exact-text.tsx";
import { Table } from "../../ui/table.tsx";
import { showEvents } from "./events.tsx";
import { formatCount, formatShare, formatWait } from "./format.ts";
import { hrefWith, useView } from "./view.ts";

const FIRST_TOOLS = 8;
const CEREMONY = { leastAnswers: 20, leastPercent: 95 };

/** People's answer was yes, even where the policy then refused the call. */
function yesCountOf({ approved, refusedAfterApproval }: ToolStats): number {
  return approved + refusedAfterApproval;
}

/** An edit is a yes, but one that shows that the request was read. */
function isCeremony(stats: ToolStats): boolean {
  const yes = yesCountOf(stats);
  const answers = yes + stats.rejected;
  return (
    answers >= CEREMONY.leastAnswers &&
    100 * (yes - stats.edited) >= CEREMONY.leastPercent * answers
  );
}

export function Tools({ stats: { tools, toolsLeftOut } }: { stats: AuditStats }): ReactNode {
  const [showsAll, setShowsAll] = useState(false);
  const shown = tools.filter((tool, index) => showsAll || index < FIRST_TOOLS || isCeremony(tool));
  return (
    <section className="stack" aria-labelledby="audit-tools">
      <h2 id="audit-tools">Tools</h2>
      <Table
        className="audit-tools"
        aria-labelledby="audit-tools"
        headings={["Tool", "Calls", "Asks", "Answer is yes", "Median wait"]}
      >
        {shown.map((tool) => (
          <ToolRow key={tool.tool} stats={tool} />
        ))}
      </Table>
      {shown.length < tools.length && (
        <p>
          <button type="button" className="small" onClick={() => setShowsAll(true)}>
            Show {tools.length - shown.length} more
          </button>
        </p>
      )}
      {showsAll && toolsLeftOut > 0 && (
        <p className="muted">Left out, because they ask least: {formatCount(toolsLeftOut)} more.</p>
      )}
      {tools.some(isCeremony) && (
        <p className="muted">
          “Nearly always yes” marks a tool with {CEREMONY.leastAnswers} or more answered requests,
          of which at least {CEREMONY.leastPercent}% were allowed unchanged. Such a gate teaches
          people to click yes: consider narrowing its condition.
        </p>
      )}
    </section>
  );
}

function ToolRow({ stats }: { stats: ToolStats }): ReactNode {
  const { tool, asked, rejected, waitedMs } = stats;
  const calls = callsOf(stats);
  const yes = yesCountOf(stats);
  const answers = yes + rejected;
  return (
    <tr className={isCeremony(stats) ? "ceremony" : undefined}>
      <th scope="row">
        <a href={hrefWith(useView(), { resourceId: tool })} onClick={showEvents}>
          <ExactText text={tool} />
        </a>{" "}
        {isCeremony(stats) && <span className="badge held">Nearly always yes</span>}
        {stats.wouldAsk + stats.wouldRefuse > 0 && <span className="badge observed">Observed</span>}
      </th>
      <Figure label="Calls" value={formatCount(calls)}>
        {counted({ refused: stats.refused, "would be refused": stats.wouldRefuse })}
      </Figure>
      <Figure label="Asks" value={calls > 0 && formatShare(asked, calls)}>
        {counted({ asked, "would ask": stats.wouldAsk, remembered: stats.remembered })}
      </Figure>
      <Figure label="Answer is yes" value={answers > 0 && formatShare(yes, answers)}>
        {counted({ yes, no: rejected, edited: stats.edited, unanswered: stats.lapsed })}
      </Figure>
      <Figure label="Median wait" value={waitedMs && formatWait(waitedMs.median)}>
        {waitedMs && `90% within ${formatWait(waitedMs.p90)}`}
      </Figure>
    </tr>
  );
}

function Figure(props: { label: string; value: ReactNode; children: ReactNode }): ReactNode {
  return (
    <td data-label={props.label}>
      <strong>{props.value || "–"}</strong> <span className="muted">{props.children}</span>
    </td>
  );
}

function counted(counts: Record<string, number>): string {
  return Object.entries(counts)
    .filter(([, count]) => count > 0)
    .map(([what, count]) => `${formatCount(count)} ${what}`)
    .join(", ");
}
