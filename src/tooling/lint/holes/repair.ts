import type { Expr, SourceSpan } from "../../../core/cel/index.ts";
import { ConditionSource } from "../../../core/cel/source.ts";
import type { Goal } from "../../conditions/search.ts";
import type { InputField } from "./field.ts";

/** Whether the expression is the whole condition, or all that stands in a bracket or a loop's body. */
export function standsAlone(source: string, { span }: Expr): boolean {
  const before = source.slice(0, span.offset).trimEnd().at(-1) ?? "(";
  const after = source.slice(span.offset + span.length).trimStart()[0] ?? ")";
  return "(,".includes(before) && after === ")";
}

/** The condition with edits that do not overlap, on one line and without its comments. */
export function applyEdits(source: string, edits: readonly SourceEdit[]): string {
  const { code } = new ConditionSource(source);
  let repaired = "";
  let position = 0;
  for (const edit of edits.toSorted((a, b) => a.offset - b.offset || a.length - b.length)) {
    repaired += code.slice(position, edit.offset) + edit.text;
    position = edit.offset + edit.length;
  }
  repaired += code.slice(position);
  // Only a triple-quoted string can hold a line break that matters.
  if (/"""|'''/.test(code)) return repaired.trim();
  return repaired
    .split("\n")
    .flatMap((line) => line.trim() || [])
    .join(" ");
}

/** Text to put in place of a range of a condition. */
export interface SourceEdit extends SourceSpan {
  readonly text: string;
}

/** A value that the author probably did not mean to be free. */
export interface Candidate {
  readonly value: unknown;
  /** Holds where the gate is meant to limit the field, and not just free for another reason. */
  readonly provided: Goal;
}

/** A place where a gate may have a hole. It has one if any attempt passes unasked. */
export interface PossibleHole {
  readonly field: InputField;
  /** Where in the condition to point. */
  readonly offset: number;
  readonly cause: string;
  readonly attempts: readonly Candidate[];
  repair(): SourceEdit[];
}
