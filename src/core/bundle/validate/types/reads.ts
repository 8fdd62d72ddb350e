import type { Expr } from "../../../cel/index.ts";

/** A read of a field by its name: `a.b`, `a["b"]` or `has(a.b)`. */
export interface Read {
  target: Expr;
  field: string;
}

export function readOf(expr: Expr): Read | undefined {
  if (expr.kind === "select" || expr.kind === "has") return expr;
  if (expr.kind !== "index") return undefined;
  const field = textOf(expr.index);
  return field === undefined ? undefined : { target: expr.target, field };
}

export function textOf(expr: Expr): string | undefined {
  return expr.kind === "literal" && typeof expr.value === "string" ? expr.value : undefined;
}

/** One spelling for a chain of reads from a variable, however it was written. */
export function pathOf(expr: Expr): string | undefined {
  if (expr.kind === "variable") return expr.name;
  if (expr.kind === "index" && expr.index.kind === "literal" && !readOf(expr)) {
    const list = pathOf(expr.target);
    return list && `${list}[${expr.index.value}]`;
  }
  const read = expr.kind === "has" ? undefined : readOf(expr);
  return read && pathTo(read);
}

export function pathTo({ target, field }: Read): string | undefined {
  const owner = pathOf(target);
  const step = /^[A-Za-z_]\w*$/.test(field) ? `.${field}` : `[${JSON.stringify(field)}]`;
  return owner && owner + step;
}

/** The paths that must be present for a test to have this result. */
export function presentWhen(test: Expr, result: boolean): string[] {
  switch (test.kind) {
    case "not":
      return presentWhen(test.operand, !result);
    case "and":
    case "or": {
      const [first = [], ...rest] = test.operands.map((operand) => presentWhen(operand, result));
      if (result === (test.kind === "and")) return first.concat(...rest);
      return first.filter((path) => rest.every((paths) => paths.includes(path)));
    }
    case "has":
    case "in": {
      const field = test.kind === "has" ? test.field : textOf(test.item);
      const target = test.kind === "has" ? test.target : test.collection;
      const path = result && field !== undefined && pathTo({ target, field });
      return path ? [path] : [];
    }
    default:
      return [];
  }
}
