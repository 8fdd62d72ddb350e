import {
  childrenOf,
  type Expr,
  type ExprOf,
  type FieldRead,
  type Loop,
  pathTo,
  presentWhen,
  readOf,
  sourceOf,
} from "../../../cel/ast.ts";
import { numericOf } from "../../../cel/compare.ts";
import { typeOf } from "../../../cel/values.ts";
import {
  ANY,
  BOOL,
  type CelKind,
  canBe,
  canEqual,
  describe,
  kindsOfEither,
  listOf,
  MAP,
  nameOf,
  type Operation,
  type Operations,
  type Type,
} from "./type.ts";

export interface TypeProblem {
  code: string;
  at: Expr;
  message: string;
  /** Whether it is a name that cannot exist, or a slip that lets more through than it says. */
  isError: boolean;
  /** A name that leads nowhere, with those that do. */
  misspelt?: { name: string; known: Iterable<string> };
  /** For a missing field: whether the condition copes with its absence. */
  isGuarded?: boolean;
}

export interface Context {
  variables: ReadonlyMap<string, Type>;
  /** The paths that a `has` around this place has found. */
  present?: ReadonlySet<string>;
  /** The result, at this place, that leads towards more access. */
  opensWhen?: boolean;
  /** A test's result, where it is the same for every call. */
  settled?(test: Expr): boolean | undefined;
}

/** Works out the types in one condition, and notes where they do not fit. */
export class Inference {
  readonly findings: TypeProblem[] = [];
  /** The reads whose field may well be there. */
  readonly resolved = new Set<Expr>();
  readonly #source: string;
  readonly #operations: Operations;

  constructor(source: string, operations: Operations) {
    this.#source = source;
    this.#operations = operations;
  }

  expect(expr: Expr, context: Context, kinds: readonly CelKind[]): Type {
    const type = this.#infer(expr, context);
    if (canBe(type, kinds)) return type;
    const wanted = describe({ kinds });
    this.#fails(expr, `${this.#quote(expr)} is ${describe(type)}, where ${wanted} is needed`);
    return ANY;
  }

  #infer(expr: Expr, context: Context): Type {
    const inner = { ...context, opensWhen: undefined };
    const read = readOf(expr);
    if (read) {
      const type = this.#read(expr, read, inner);
      return expr.kind === "has" ? BOOL : type;
    }
    if ("range" in expr) return this.#loop(expr, context);
    switch (expr.kind) {
      case "literal":
        return { kinds: [typeOf(expr.value) as CelKind] };
      case "variable":
        return context.variables.get(expr.name) ?? ANY;
      case "index": {
        const target = this.expect(expr.target, inner, ["list", "map"]);
        this.#infer(expr.index, inner);
        return canBe(target, ["map"]) ? ANY : (target.item?.() ?? ANY);
      }
      case "not": {
        const opensWhen = context.opensWhen === undefined ? undefined : !context.opensWhen;
        this.expect(expr.operand, { ...context, opensWhen }, ["bool"]);
        return BOOL;
      }
      case "and":
      case "or":
        return this.#chain(expr, context);
      case "conditional":
        return this.#conditional(expr, context);
      case "in":
        return this.#membership(expr, context);
      case "compare":
        if (expr.operator === "==" || expr.operator === "!=") return this.#equality(expr, context);
        return this.#operation(expr, inner);
      case "arithmetic":
      case "negate":
      case "call":
        return this.#operation(expr as Operation, inner);
      default: {
        const parts = childrenOf(expr).map((child) => this.#infer(child, inner));
        return expr.kind === "list" ? listOf({ kinds: kindsOfEither(parts) }) : MAP;
      }
    }
  }

  #read(expr: Expr, read: FieldRead, context: Context): Type {
    const { field: name, target } = read;
    const field = this.expect(target, context, ["map"]).field?.(name);
    const isGuarded = expr.kind === "has" || (context.present?.has(pathTo(read) ?? "") ?? false);
    if (field && "known" in field) {
      const isError = field.is === "forbidden";
      const owner = this.#quote(target);
      this.findings.push({
        code: field.code ?? (isError ? "unknown_field" : "unlisted_field"),
        message: isError
          ? `${owner} has no field "${name}"`
          : `the schema of ${owner} does not list "${name}"`,
        misspelt: { name, known: field.known },
        at: expr,
        isError,
        isGuarded,
      });
      return ANY;
    }
    this.resolved.add(expr);
    // A read that has no path cannot be matched with its `has`.
    if (field?.is === "optional" && !isGuarded && pathTo(read)) {
      const path = this.#quote(expr);
      const test = expr.kind === "select" ? `has(${path})` : `"${name}" in ${this.#quote(target)}`;
      const message = `${path} may be absent, and reading it then fails; test ${test} first`;
      this.findings.push({ code: "optional_field", at: expr, message, isError: false });
    }
    return field?.type ?? ANY;
  }

  /** A result that settles a chain outweighs an error on either side, so order does not matter. */
  #chain({ kind, operands }: ExprOf<"and" | "or">, context: Context): Type {
    const goesOn = kind === "and";
    if (operands.some((operand) => context.settled?.(operand) === !goesOn)) return BOOL;
    const inside = assuming(context, operands, goesOn);
    for (const operand of operands) this.expect(operand, inside, ["bool"]);
    return BOOL;
  }

  #conditional({ test, ifTrue, ifFalse }: ExprOf<"conditional">, context: Context): Type {
    this.expect(test, { ...context, opensWhen: undefined }, ["bool"]);
    const branches = [true, false]
      .filter((result) => context.settled?.(test) !== !result)
      .map((result) => this.#infer(result ? ifTrue : ifFalse, assuming(context, [test], result)));
    return { kinds: kindsOfEither(branches) };
  }

  #loop(loop: Loop, context: Context): Type {
    const range = this.expect(loop.range, { ...context, opensWhen: undefined }, ["list", "map"]);
    const item = canBe(range, ["map"]) ? ANY : (range.item?.() ?? ANY);
    const inside: Context = {
      variables: new Map(context.variables).set(loop.variable, item),
      present: context.present,
      opensWhen: loop.kind === "all" || loop.kind === "exists" ? context.opensWhen : undefined,
      settled: context.variables.has(loop.variable) ? undefined : context.settled,
    };
    const tests = loop.predicate ? [loop.predicate] : [];
    for (const test of tests) this.expect(test, inside, ["bool"]);
    if (loop.kind === "map")
      return listOf(this.#infer(loop.transform, assuming(inside, tests, true)));
    // The test may have ruled out the very items that the schema leaves in doubt.
    return loop.kind === "filter" ? listOf({ kinds: item.kinds }) : BOOL;
  }

  #operation(operation: Operation, context: Context): Type {
    const operands = childrenOf(operation).map((child) => this.#infer(child, context));
    const result = this.#operations.resultOf(operation, operands);
    if (result) return result;
    const types = operands.map(describe).join(" and ");
    this.#fails(operation, `cannot apply ${nameOf(operation)} to ${types}`);
    return ANY;
  }

  #equality(expr: ExprOf<"compare">, context: Context): Type {
    const inner = { ...context, opensWhen: undefined };
    const [left, right] = [this.#infer(expr.left, inner), this.#infer(expr.right, inner)];
    const opens = context.opensWhen === (expr.operator === "!=");
    if (canEqual(left, right)) {
      this.#choose(expr.right, left, expr.left, opens);
      this.#choose(expr.left, right, expr.right, opens);
    } else {
      const sides = `${this.#quote(expr.left)} is ${describe(left)} and ${this.#quote(expr.right)} is ${describe(right)}`;
      this.#neverEqual(expr, `${sides}, so they are never equal`, opens);
    }
    return BOOL;
  }

  #membership(expr: ExprOf<"in">, context: Context): Type {
    const inner = { ...context, opensWhen: undefined };
    const item = this.#infer(expr.item, inner);
    const collection = this.expect(expr.collection, inner, ["list", "map"]);
    if (canBe(collection, ["map"])) return BOOL;
    const member = collection.item?.() ?? ANY;
    const opens = context.opensWhen === false;
    if (canEqual(item, member)) {
      this.#choose(expr.item, member, expr.collection, opens);
      const listed = expr.collection.kind === "list" ? expr.collection.items : [];
      for (const choice of listed) this.#choose(choice, item, expr.item, opens);
    } else {
      const message = `${this.#quote(expr.item)} is ${describe(item)}, so it is never in a list of ${describe(member)}`;
      this.#neverEqual(expr, message, opens);
    }
    return BOOL;
  }

  /** Notes a literal that is none of the values that the other side can have. */
  #choose(literal: Expr, { choices }: Type, other: Expr, opens: boolean): void {
    if (!choices || literal.kind !== "literal" || literal.value === null) return;
    const { value } = literal;
    const { values, noun } = choices;
    if (values.has(numericOf(value) === undefined ? value : Number(numericOf(value)))) return;
    const known = {
      *[Symbol.iterator]() {
        for (const choice of values) if (typeof choice === "string") yield choice;
      },
    };
    this.findings.push({
      code: `unknown_${noun ?? "value"}`,
      at: literal,
      message: noun
        ? `no ${noun} "${value}"`
        : `${this.#quote(other)} never holds ${this.#quote(literal)}`,
      // A value that is ruled out today may be listed as a precaution.
      isError: opens && noun !== undefined,
      misspelt: { name: String(value), known },
    });
  }

  #neverEqual(at: Expr, message: string, isError: boolean): void {
    this.findings.push({ code: "never_equal", at, message, isError });
  }

  #fails(at: Expr, cause: string): void {
    const message = `${cause}, so this fails whenever it is evaluated`;
    this.findings.push({ code: "type_mismatch", at, message, isError: false });
  }

  #quote(expr: Expr): string {
    return sourceOf(this.#source, expr).replace(/\s+/g, " ");
  }
}

function assuming(context: Context, tests: readonly Expr[], result: boolean): Context {
  const found = tests.flatMap((test) => presentWhen(test, result));
  if (found.length === 0) return context;
  return { ...context, present: new Set([...(context.present ?? []), ...found]) };
}
