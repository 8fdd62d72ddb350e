import { ITEM, type Step } from "../../../core/bundle/validate/types/schema.ts";
import type { Expr } from "../../../core/cel/index.ts";

/** A variable, or something that a condition reads inside one. */
export interface InputField {
  /** As a condition would spell it, such as `input.lines[0].amount`. Equal for equal fields. */
  readonly name: string;
  /** Begins with the variable. An example gives every item of a list the same values. */
  readonly steps: readonly Step[];
}

export function fieldAt(parent: InputField | undefined, step: Step): InputField {
  if (!parent) return { name: String(step), steps: [step] };
  return { name: parent.name + spellStep(step), steps: [...parent.steps, step] };
}

export function spellStep(step: Step): string {
  if (step === ITEM) return "[0]";
  return /^(?!in$)[A-Za-z_]\w*$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`;
}

/** Whether `inner` is `outer` or lies inside it. */
export function holds(outer: InputField, inner: InputField): boolean {
  return outer.steps.every((step, depth) => step === inner.steps[depth]);
}

export function isInput({ steps }: InputField): boolean {
  return steps[0] === "input";
}

/** What each loop variable in reach stands for: a field, or the strings of a literal list. */
export type Bindings = ReadonlyMap<string, { field?: InputField; texts?: string[] }>;

const MAX_TEXTS = 32;

export function bind(loop: { variable: string; range: Expr }, outer: Bindings): Bindings {
  const { variable, range } = loop;
  const texts = range.kind === "list" ? range.items.flatMap((it) => textsOf(it, outer)) : [];
  return new Map(outer).set(variable, { field: itemOf(range, outer), texts });
}

/** The field that an expression is, if it is one. */
export function fieldOf(expr: Expr, bindings: Bindings): InputField | undefined {
  if (expr.kind === "variable") {
    const bound = bindings.get(expr.name);
    return bound ? bound.field : fieldAt(undefined, expr.name);
  }
  if (expr.kind !== "select" && expr.kind !== "index") return undefined;
  const parent = fieldOf(expr.target, bindings);
  if (!parent) return undefined;
  if (expr.kind === "select") return fieldAt(parent, expr.field);
  if (expr.index.kind !== "literal") return undefined;
  return fieldAt(parent, typeof expr.index.value === "string" ? expr.index.value : ITEM);
}

function itemOf(range: Expr, bindings: Bindings): InputField | undefined {
  if (range.kind === "filter") return itemOf(range.range, bindings);
  if (range.kind === "map") return fieldOf(range.transform, bind(range, bindings));
  const list = fieldOf(range, bindings);
  return list && fieldAt(list, ITEM);
}

/** The strings that an expression can be, if the condition spells them out. */
export function textsOf(expr: Expr, bindings: Bindings): string[] {
  if (expr.kind === "literal") return typeof expr.value === "string" ? [expr.value] : [];
  if (expr.kind === "variable") return bindings.get(expr.name)?.texts ?? [];
  if (expr.kind !== "arithmetic") return [];
  const ends = textsOf(expr.right, bindings).slice(0, MAX_TEXTS);
  const starts = textsOf(expr.left, bindings).slice(0, MAX_TEXTS);
  return starts.flatMap((start) => ends.map((end) => start + end));
}
