import type { Span } from "../../../core/cel/index.ts";
import type { Field } from "./field.ts";
import type { Goal } from "./search.ts";

/** Text to put in place of a stretch of a condition. */
export interface Edit extends Span {
  readonly text: string;
}

/** A value that the author probably did not mean to be free. */
export interface Attempt {
  readonly value: unknown;
  /** Holds where the gate is meant to limit the field, and not just free for another reason. */
  readonly provided: Goal;
}

/** A place where a gate may have a hole. It has one if any attempt passes unasked. */
export interface Suspicion {
  readonly field: Field;
  /** Where in the condition to point. */
  readonly offset: number;
  readonly cause: string;
  readonly attempts: readonly Attempt[];
  repair(): Edit[];
}
