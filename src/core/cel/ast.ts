import type { CelScalar } from "./values.ts";

/** A range of a condition's source, in UTF-16 code units. */
export interface SourceSpan {
  readonly offset: number;
  readonly length: number;
}

export type Ordering = "<" | "<=" | ">" | ">=";
export type Comparison = "==" | "!=" | Ordering;
export type Arithmetic = "+" | "-" | "*" | "/" | "%";

/** The operator that says the same once the operands are swapped. */
export const MIRRORED = {
  "==": "==",
  "!=": "!=",
  "<": ">",
  "<=": ">=",
  ">": "<",
  ">=": "<=",
} as const;

export type Node = Readonly<
  | { kind: "literal"; value: CelScalar }
  | { kind: "variable"; name: string }
  | { kind: "select"; target: Expr; field: string }
  | { kind: "has"; target: Expr; field: string }
  | { kind: "index"; target: Expr; index: Expr }
  | { kind: "list"; items: readonly Expr[] }
  | { kind: "object"; entries: readonly Readonly<{ key: Expr; value: Expr }>[] }
  | { kind: "not" | "negate"; operand: Expr }
  | { kind: "and" | "or"; operands: readonly Expr[] }
  | { kind: "conditional"; test: Expr; ifTrue: Expr; ifFalse: Expr }
  | { kind: "compare"; operator: Comparison; left: Expr; right: Expr }
  | { kind: "arithmetic"; operator: Arithmetic; left: Expr; right: Expr }
  | { kind: "in"; item: Expr; collection: Expr }
  /** A method's receiver is its first argument. */
  | { kind: "call"; name: string; style: "function" | "method"; args: readonly Expr[] }
  | { kind: "all" | "exists" | "exists_one"; range: Expr; variable: string; predicate: Expr }
  | { kind: "filter"; range: Expr; variable: string; predicate: Expr }
  | { kind: "map"; range: Expr; variable: string; predicate?: Expr; transform: Expr }
>;

export type Expr = Node & { readonly span: SourceSpan };
export type ExprOf<Kind extends Expr["kind"]> = Expr & { readonly kind: Kind };

/** A macro that binds a variable to each item of its range in turn. */
export type Loop = Extract<Expr, { range: Expr }>;

export function isLoop(expr: Expr): expr is Loop {
  return "range" in expr;
}

/** The children of a loop in which its variable is bound. */
export function bodyOf(loop: Loop): readonly Expr[] {
  return childrenOf(loop).slice(1);
}

/** A node's children, in source order. */
export function childrenOf(node: Node): readonly Expr[] {
  switch (node.kind) {
    case "literal":
    case "variable":
      return [];
    case "select":
    case "has":
      return [node.target];
    case "index":
      return [node.target, node.index];
    case "list":
      return node.items;
    case "object":
      return node.entries.flatMap(({ key, value }) => [key, value]);
    case "not":
    case "negate":
      return [node.operand];
    case "and":
    case "or":
      return node.operands;
    case "conditional":
      return [node.test, node.ifTrue, node.ifFalse];
    case "compare":
    case "arithmetic":
      return [node.left, node.right];
    case "in":
      return [node.item, node.collection];
    case "call":
      return node.args;
    case "all":
    case "exists":
    case "exists_one":
    case "filter":
      return [node.range, node.predicate];
    case "map":
      return [node.range, ...(node.predicate ? [node.predicate] : []), node.transform];
  }
}

/** Visits every node, parents first, with the names of the loop variables bound around it. */
export function walk(
  expr: Expr,
  visit: (expr: Expr, bound: readonly string[]) => void,
  bound: readonly string[] = [],
): void {
  visit(expr, bound);
  for (const child of childrenOf(expr)) {
    walk(child, visit, isLoop(expr) && child !== expr.range ? [...bound, expr.variable] : bound);
  }
}

/** The variables that an expression reads from its scope. */
export function variablesOf(expr: Expr): ReadonlySet<string> {
  const names = new Set<string>();
  walk(expr, (node, bound) => {
    if (node.kind === "variable" && !bound.includes(node.name)) names.add(node.name);
  });
  return names;
}

/** A read of a field by its name: `a.b`, `a["b"]` or `has(a.b)`. */
export interface FieldRead {
  target: Expr;
  field: string;
}

export function readOf(expr: Expr): FieldRead | undefined {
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

export function pathTo({ target, field }: FieldRead): string | undefined {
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

/** The text of an expression, given the source of its whole condition. */
export function sourceOf(source: string, { span }: Expr): string {
  return source.slice(span.offset, span.offset + span.length);
}
