import type { Expr } from "../../../core/cel/index.ts";
import { type Field, fieldAt, ITEM } from "./field.ts";

/** What each loop variable in reach stands for: a field, or the strings of a literal list. */
export type Bindings = ReadonlyMap<string, { field?: Field; texts?: string[] }>;

const MAX_TEXTS = 32;

export function bind(loop: { variable: string; range: Expr }, outer: Bindings): Bindings {
  const { variable, range } = loop;
  const texts = range.kind === "list" ? range.items.flatMap((it) => textsOf(it, outer)) : [];
  return new Map(outer).set(variable, { field: itemOf(range, outer), texts });
}

/** The field that an expression is, if it is one. */
export function fieldOf(expr: Expr, bindings: Bindings): Field | undefined {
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

function itemOf(range: Expr, bindings: Bindings): Field | undefined {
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
