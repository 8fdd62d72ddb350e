import { childrenOf, isLoop, MIRRORED } from "../../core/cel/ast.ts";
import { type Expr, parseCondition } from "../../core/cel/index.ts";
import {
  REMEMBER_VARIABLES,
  REQUEST_VARIABLES,
  variablesFor,
  WHERE_VARIABLES,
} from "../../core/policy/lazy-condition.ts";

const VARIABLES = [
  ...variablesFor("tool"),
  ...REMEMBER_VARIABLES,
  ...REQUEST_VARIABLES,
  ...WHERE_VARIABLES,
];

/** What conditions read. A path that ends early stands for everything under it. */
export interface Reads {
  paths: string[][];
  /** The roles in tests of the form `"x" in principal.roles`, which are not among the paths. */
  roles: string[];
}

/** The conditions of checked bundles, each parsed once. */
export class Expressions {
  readonly #parsed = new Map<string, Expr>();
  readonly #keys = new Map<string, string>();
  readonly #reads = new Map<string, Reads>();

  parse(source: string): Expr {
    return remembered(this.#parsed, source, () => {
      const parsed = parseCondition(source, VARIABLES);
      if (!parsed.ok) throw new Error("a bundle was compared without being checked");
      return parsed.expr;
    });
  }

  key(source: string): string {
    return remembered(this.#keys, source, () => keyOf(this.parse(source)));
  }

  areSame(a: string | undefined, b: string | undefined): boolean {
    return a === b || (a !== undefined && b !== undefined && this.key(a) === this.key(b));
  }

  reads(source: string): Reads {
    return remembered(this.#reads, source, () => {
      const reads: Reads = { paths: [], roles: [] };
      collect(this.parse(source), [], reads);
      return reads;
    });
  }

  /** Whether holding a role, or not, could change what one of these conditions comes to. */
  roleTest(sources: readonly string[]): (role: string) => boolean {
    const all = sources.filter((it) => it.includes("principal")).map((it) => this.reads(it));
    const named = new Set(all.flatMap(({ roles }) => roles));
    const readsAll = all.some(({ paths }) =>
      paths.some((it) => overlap(it, ["principal", "roles"])),
    );
    return (role) => readsAll || named.has(role);
  }
}

export function remembered<K, V>(cache: Map<K, V>, key: K, make: () => V): V {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key) as V;
}

/** Whether one path leads into the other. */
export function overlap(a: readonly string[], b: readonly string[]): boolean {
  return a.every((key, index) => index >= b.length || key === b[index]);
}

/** Equal for expressions that differ only in layout, or in an order that has no meaning. */
export function keyOf(expr: Expr): string {
  const keys = (items: readonly Expr[]): string[] => items.map(keyOf);
  switch (expr.kind) {
    case "literal":
      return `${typeof expr.value}${JSON.stringify(Object.is(expr.value, -0) ? "-0" : String(expr.value))}`;
    case "and":
    case "or":
      return `${expr.kind}(${keys(termsOf(expr, expr.kind)).sort()})`;
    case "compare": {
      const sides = keys([expr.left, expr.right]);
      if (expr.operator.startsWith(">")) return `${MIRRORED[expr.operator]}(${sides.reverse()})`;
      return `${expr.operator}(${expr.operator.startsWith("<") ? sides : sides.sort()})`;
    }
    case "in":
      if (expr.collection.kind !== "list") break;
      return `among(${keyOf(expr.item)};${keys(expr.collection.items).sort()})`;
  }
  // The node's own words: its kind, and its name, field, operator or variable.
  const words = Object.values(expr).filter((value) => typeof value === "string");
  return `${JSON.stringify(words)}(${keys(childrenOf(expr))})`;
}

function termsOf(expr: Expr, kind: "and" | "or"): Expr[] {
  return expr.kind === kind ? expr.operands.flatMap((it) => termsOf(it, kind)) : [expr];
}

function collect(expr: Expr, bound: readonly string[], reads: Reads): void {
  const path = pathOf(expr, bound);
  if (path) {
    reads.paths.push(path);
  } else if (
    expr.kind === "in" &&
    expr.item.kind === "literal" &&
    pathOf(expr.collection, bound)?.join(".") === "principal.roles"
  ) {
    reads.roles.push(String(expr.item.value));
  } else {
    for (const child of childrenOf(expr)) {
      const isBody = isLoop(expr) && child !== expr.range;
      collect(child, isBody ? [...bound, expr.variable] : bound, reads);
    }
  }
}

function pathOf(expr: Expr, bound: readonly string[]): string[] | undefined {
  if (expr.kind === "variable") return bound.includes(expr.name) ? undefined : [expr.name];
  if (expr.kind !== "select" && expr.kind !== "has") return undefined;
  const base = pathOf(expr.target, bound);
  return base && [...base, expr.field];
}
