import type { ReactNode } from "react";

const FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** An ISO 8601 time, in the reader's own zone. */
export function Time({ at }: { at: string }): ReactNode {
  return <time dateTime={at}>{FORMAT.format(new Date(at))}</time>;
}
