import type { Filter } from "../../protocol/scope.ts";
import { allOf, anyOf } from "./combine.ts";
import { ALWAYS, NEVER } from "./sets.ts";

/** The rows on which a condition is true, and those on which it is false. On the rest it fails. */
export interface Split {
  readonly whenTrue: Filter;
  readonly whenFalse: Filter;
}

export const HOLDS: Split = { whenTrue: ALWAYS, whenFalse: NEVER };
export const FAILS: Split = { whenTrue: NEVER, whenFalse: NEVER };

export function negationOf({ whenTrue, whenFalse }: Split): Split {
  return { whenTrue: whenFalse, whenFalse: whenTrue };
}

/** The split of a result that is the same for every row. */
export function constantSplit(result: unknown): Split {
  if (typeof result !== "boolean") return FAILS;
  return result ? HOLDS : negationOf(HOLDS);
}

/** As in CEL, one true operand outweighs any that fail. */
export function disjunctionOf(splits: readonly Split[]): Split {
  return {
    whenTrue: anyOf(splits.map((split) => split.whenTrue)),
    whenFalse: allOf(splits.map((split) => split.whenFalse)),
  };
}

export function conjunctionOf(splits: readonly Split[]): Split {
  return negationOf(disjunctionOf(splits.map(negationOf)));
}

export function choiceOf(test: Split, ifTrue: Split, ifFalse: Split): Split {
  const where = (side: keyof Split): Filter =>
    anyOf([allOf([test.whenTrue, ifTrue[side]]), allOf([test.whenFalse, ifFalse[side]])]);
  return { whenTrue: where("whenTrue"), whenFalse: where("whenFalse") };
}

/** The rows on which the condition does not fail. */
export function decidedIn({ whenTrue, whenFalse }: Split): Filter {
  return anyOf([whenTrue, whenFalse]);
}
