import { childrenOf, isLoop } from "../../../core/cel/ast.ts";
import { numericOf } from "../../../core/cel/compare.ts";
import {
  type Condition,
  compileCondition,
  type Expr,
  type Scope,
} from "../../../core/cel/index.ts";
import { remembered } from "../../conditions/expressions.ts";
import { type Bindings, bind, fieldAt, fieldOf, type InputField, textsOf } from "./field.ts";
import { type TextTest, textTestOf } from "./text-test.ts";

/** `limit` is a number that `<` or the like compares, perhaps after arithmetic. */
export type UseKind = "value" | "limit" | "presence" | "size" | "members" | "time";

export interface FieldUse {
  readonly field: InputField;
  readonly expr: Expr;
  readonly use: UseKind;
  /** Whether it is the argument of `double` or `int`, and so may be a string. */
  readonly converted: boolean;
}

/** A part of a condition that is true or false, and is not just other such parts joined by logic. */
export interface GateClause {
  readonly expr: Expr;
  readonly parent: Expr | undefined;
  /** Which of its results makes the whole condition true, where that is always the same one. */
  readonly asksWhen: boolean | undefined;
  readonly reads: FieldUse[];
  readonly numbers: number[];
  readonly texts: string[];
  /** Whether it has a loop inside, whose variable means nothing beside it. */
  loops: boolean;
}

/** A part of a condition that the search can evaluate alone. */
export interface Atom {
  readonly fields: readonly InputField[];
  /** Roughly the number of nodes that one evaluation visits. */
  readonly cost: number;
}

interface ClauseContext {
  readonly parent: Expr | undefined;
  readonly asksWhen: boolean | undefined;
  readonly bindings: Bindings;
  /** How many times the loops around it run it. */
  readonly turns: number;
}

/** What one condition reads and tests, whichever tool it is applied to. */
export class ConditionAnalysis {
  readonly source: string;
  readonly expr: Expr;
  readonly clauses: GateClause[] = [];
  readonly textTests: TextTest[] = [];
  readonly atoms = new Map<Expr, Atom>();
  cost = 0;
  readonly #compiled = new Map<Expr, Condition>();

  constructor(source: string, expr: Expr) {
    this.source = source;
    this.expr = expr;
    this.#analyse(expr, { parent: undefined, asksWhen: true, bindings: new Map(), turns: 1 });
  }

  /** Evaluates the condition, or a part of it. */
  test(scope: Scope, part = this.expr): unknown {
    return remembered(this.#compiled, part, () => compileCondition(part)).test(scope);
  }

  #analyse(expr: Expr, place: ClauseContext): void {
    const { asksWhen, bindings, turns } = place;
    const inner = (part: Expr, change?: Partial<ClauseContext>): void =>
      this.#analyse(part, { ...place, parent: expr, ...change });
    const [firstClause, costBefore] = [this.clauses.length, this.cost];
    if (expr.kind === "not") {
      inner(expr.operand, { asksWhen: asksWhen === undefined ? undefined : !asksWhen });
    } else if (expr.kind === "and" || expr.kind === "or") {
      for (const operand of expr.operands) inner(operand);
    } else if (expr.kind === "conditional") {
      inner(expr.test, { asksWhen: undefined });
      for (const branch of [expr.ifTrue, expr.ifFalse]) inner(branch);
    } else if (expr.kind === "all" || expr.kind === "exists") {
      this.#addClause(expr.range, { ...place, asksWhen: undefined }, "members");
      inner(expr.predicate, { bindings: bind(expr, bindings), turns: turns * turnsOf(expr.range) });
    } else {
      this.#addClause(expr, place, "value");
    }
    const fields = this.clauses.slice(firstClause).flatMap((it) => it.reads.map((r) => r.field));
    this.atoms.set(expr, { fields, cost: this.cost - costBefore });
  }

  #addClause(root: Expr, place: ClauseContext, rootUse: UseKind): void {
    const { parent, asksWhen } = place;
    const found = { reads: [], numbers: [], texts: [], loops: false };
    const clause: GateClause = { expr: root, parent, asksWhen, ...found };
    this.clauses.push(clause);

    const visit = (
      expr: Expr,
      use: UseKind,
      bindings: Bindings,
      turns: number,
      owner?: Expr,
    ): void => {
      this.cost += turns;
      const field = testedFieldOf(expr, bindings) ?? fieldOf(expr, bindings);
      if (field) {
        const converted = owner?.kind === "call" && isConversion(owner.name);
        const tested = expr.kind === "has" || expr.kind === "in";
        clause.reads.push({ field, expr, use: tested ? "presence" : use, converted });
        return;
      }
      clause.texts.push(...textsOf(expr, bindings));
      const number = expr.kind === "literal" ? numericOf(expr.value) : undefined;
      if (number !== undefined) clause.numbers.push(Number(number));
      const test = textTestOf(expr, bindings);
      if (test) this.textTests.push(test);
      clause.loops ||= isLoop(expr);
      for (const child of childrenOf(expr)) {
        if (isLoop(expr) && child !== expr.range) {
          visit(child, "value", bind(expr, bindings), turns * turnsOf(expr.range), expr);
        } else {
          visit(child, useOf(child, expr, use), bindings, turns, expr);
        }
      }
    };
    visit(root, rootUse, place.bindings, place.turns);
  }
}

/** The field whose presence `has(input.a)` or `"a" in input` tests. */
function testedFieldOf(expr: Expr, bindings: Bindings): InputField | undefined {
  if (expr.kind === "has") return fieldOf({ ...expr, kind: "select" }, bindings);
  if (expr.kind !== "in" || expr.collection.kind !== "variable") return undefined;
  const [key] = bindings.has(expr.collection.name) ? [] : textsOf(expr.item, bindings);
  return key === undefined ? undefined : fieldAt(fieldOf(expr.collection, bindings), key);
}

function useOf(child: Expr, parent: Expr, parentUse: UseKind): UseKind {
  switch (parent.kind) {
    case "compare":
      return parent.operator === "==" || parent.operator === "!=" ? "value" : "limit";
    case "arithmetic":
    case "negate":
      return parentUse;
    case "conditional":
      return child === parent.test ? "value" : parentUse;
    case "in":
      return child === parent.collection ? "members" : "value";
    case "call":
      if (isConversion(parent.name) || parent.name === "dyn") return parentUse;
      if (parent.name === "timestamp") return "time";
      return parent.name === "size" ? "size" : "value";
    default:
      return isLoop(parent) ? "members" : "value";
  }
}

function isConversion(name: string): boolean {
  return name === "double" || name === "int";
}

function turnsOf(range: Expr): number {
  return range.kind === "list" ? Math.max(1, range.items.length) : 1;
}
