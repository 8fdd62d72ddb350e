/** The step from a list to its items. An example gives every item of a list the same values. */
export const ITEM = null;
export type Step = string | typeof ITEM;

/** A variable, or something that a condition reads inside one. */
export interface Field {
  /** As a condition would spell it, such as `input.lines[0].amount`. Equal for equal fields. */
  readonly name: string;
  /** Begins with the variable. */
  readonly steps: readonly Step[];
}

export function fieldAt(parent: Field | undefined, step: Step): Field {
  if (!parent) return { name: String(step), steps: [step] };
  return { name: parent.name + spellStep(step), steps: [...parent.steps, step] };
}

export function spellStep(step: Step): string {
  if (step === ITEM) return "[0]";
  return /^(?!in$)[A-Za-z_]\w*$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`;
}

/** Whether `inner` is `outer` or lies inside it. */
export function holds(outer: Field, inner: Field): boolean {
  return outer.steps.every((step, depth) => step === inner.steps[depth]);
}

export function isInput({ steps }: Field): boolean {
  return steps[0] === "input";
}
