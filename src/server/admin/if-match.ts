import { CountersignError } from "../../core/protocol/errors.ts";
import type { Precondition } from "../db/append-change.ts";
import type { Subject } from "../db/documents.ts";

/** What the caller believes: that the document has not changed since a version, or just exists. */
export type IfMatch = number | "*" | undefined;

export function preconditionsOf(subject: Subject, ifMatch: IfMatch): Precondition[] {
  if (ifMatch === undefined) return [];
  if (ifMatch === "*") return [{ kind: "exists", subject }];
  return [{ kind: "unchanged", subject, since: ifMatch }];
}

export function staleError({ type }: Subject, ifMatch: IfMatch): CountersignError {
  const cause =
    ifMatch === "*"
      ? `there is no such ${type}`
      : `the ${type} has changed since version ${ifMatch}, or there is no such version`;
  return new CountersignError(
    "conflict",
    `If-Match does not hold: ${cause}. Nothing was changed; read it again for its ETag`,
  );
}
