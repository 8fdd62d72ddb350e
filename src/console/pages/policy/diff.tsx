import { structuredPatch } from "diff";
import { type ReactNode, useMemo } from "react";
import { type ListedLine, Listing, Source } from "./listing.tsx";

export function Diff(props: { label: string; before: string; after: string }): ReactNode {
  const { label, before, after } = props;
  const lines = useMemo(() => diffLines(before, after), [before, after]);
  if (lines?.length === 0) return <p className="muted">No line differs.</p>;
  if (lines) return <Listing label={label} lines={lines} />;
  return (
    <>
      <p className="muted">Too many lines differ to compare them. This is the resulting text.</p>
      <Source label={label} text={after} />
    </>
  );
}

/** The search takes the square of this, so two long and unlike texts would freeze the page. */
const MAX_CHANGED_LINES = 2000;

/** What changed, with three lines around it. Undefined if too much did to compare line by line. */
export function diffLines(before: string, after: string): ListedLine[] | undefined {
  const options = { context: 3, maxEditLength: MAX_CHANGED_LINES };
  const patch = structuredPatch("", "", ended(before), ended(after), "", "", options);
  return patch?.hunks.flatMap(({ oldStart, newStart, lines }, index) => {
    let [oldNumber, newNumber] = [oldStart, newStart];
    const listed = lines.map((line): ListedLine => {
      const text = line.slice(1);
      if (line.startsWith("+")) return { kind: "added", number: newNumber++, text };
      if (line.startsWith("-")) return { kind: "removed", number: oldNumber++, text };
      oldNumber++;
      return { kind: "kept", number: newNumber++, text };
    });
    return index === 0 ? listed : [{ kind: "gap", text: "…" }, ...listed];
  });
}

export function ended(text: string): string {
  return text === "" || text.endsWith("\n") ? text : `${text}\n`;
}
