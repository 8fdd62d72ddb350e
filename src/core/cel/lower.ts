import type { parse } from "@bufbuild/cel";
import { childrenOf, type Expr, type Node, type SourceSpan } from "./ast.ts";
import { type ConditionSource, InvalidCondition } from "./source.ts";
import { type CelScalar, ConditionError, checkedInt, checkedUint } from "./values.ts";

type Parsed = ReturnType<typeof parse>;
type BufExpr = NonNullable<Parsed["expr"]>;
type Buf<Case> = Extract<BufExpr["exprKind"], { case: Case }>["value"];
type LowerChild = (child: BufExpr | undefined) => Expr;

const MAX_DEPTH = 100;
export const TOO_DEEP = `the condition nests deeper than the limit of ${MAX_DEPTH} levels`;

const COMPARISONS = ["==", "!=", "<", "<=", ">", ">="] as const;
const ARITHMETIC = ["+", "-", "*", "/", "%"] as const;

/** Turns Buf's protobuf tree into ours, refusing what lies outside the JSON part of CEL. */
export function lower({ expr: root, sourceInfo }: Parsed, source: ConditionSource): Expr {
  function visit(expr: BufExpr | undefined, depth: number): Expr {
    const position = sourceInfo?.positions[String(expr?.id)] ?? 0;
    const token = source.tokenAt(position);
    if (depth > MAX_DEPTH) throw new InvalidCondition(TOO_DEEP, token);
    const macro = callOf(sourceInfo?.macroCalls[String(expr?.id)])?.function;
    const node = lowerNode(expr, macro, token, (child) => visit(child, depth + 1));
    const parts = childrenOf(node).map((child) => child.span);
    return { ...node, span: source.cover([...parts, ...ownParts(node, position, source)]) };
  }
  return visit(root, 1);
}

/** What a node has in the source outside the range that its children cover. */
function ownParts(node: Node, position: number, source: ConditionSource): SourceSpan[] {
  switch (node.kind) {
    case "and":
    case "or":
    case "conditional":
    case "compare":
    case "arithmetic":
    case "in":
      return [];
    case "literal":
    case "variable":
    case "select":
    case "not":
    case "negate":
      return [source.tokenAt(position)];
    default:
      return [source.tokenAt(position), source.bracketFrom(position)];
  }
}

function lowerNode(
  expr: BufExpr | undefined,
  macro: string | undefined,
  token: SourceSpan,
  child: LowerChild,
): Node {
  const node = expr?.exprKind;
  switch (node?.case) {
    case "constExpr":
      return { kind: "literal", value: lowerConstant(node.value, token) };
    case "identExpr":
      return { kind: "variable", name: node.value.name };
    case "selectExpr": {
      const { testOnly, operand, field } = node.value;
      return { kind: testOnly ? "has" : "select", target: child(operand), field };
    }
    case "listExpr":
      return { kind: "list", items: node.value.elements.map(child) };
    case "structExpr": {
      if (node.value.messageName)
        throw new InvalidCondition("messages are not supported; use a map", token);
      const entries = node.value.entries.map(({ keyKind, value }) => ({
        key: child(keyKind.case === "mapKey" ? keyKind.value : undefined),
        value: child(value),
      }));
      return { kind: "object", entries };
    }
    case "callExpr":
      return lowerCall(node.value, child);
    case "comprehensionExpr":
      return lowerMacro(node.value, macro, child);
    default:
      throw new InvalidCondition("this kind of expression is not supported", token);
  }
}

function lowerConstant({ constantKind: constant }: Buf<"constExpr">, token: SourceSpan): CelScalar {
  switch (constant.case) {
    case "nullValue":
      return null;
    case "boolValue":
    case "doubleValue":
    case "stringValue":
      return constant.value;
    case "int64Value":
    case "uint64Value": {
      const value = (constant.case === "int64Value" ? checkedInt : checkedUint)(constant.value);
      if (value instanceof ConditionError)
        throw new InvalidCondition("this does not fit in 64 bits", token);
      return value;
    }
    default:
      throw new InvalidCondition("bytes are not supported; use a string", token);
  }
}

function lowerCall({ function: name, target, args }: Buf<"callExpr">, child: LowerChild): Node {
  if (target) return { kind: "call", name, style: "method", args: [target, ...args].map(child) };
  const [a, b, c] = args;
  const comparison = COMPARISONS.find((operator) => name === `_${operator}_`);
  if (comparison) return { kind: "compare", operator: comparison, left: child(a), right: child(b) };
  const operator = ARITHMETIC.find((operator) => name === `_${operator}_`);
  if (operator) return { kind: "arithmetic", operator, left: child(a), right: child(b) };
  switch (name) {
    case "!_":
      return { kind: "not", operand: child(a) };
    case "-_":
      return { kind: "negate", operand: child(a) };
    case "_&&_":
    case "_||_": {
      const kind = name === "_&&_" ? "and" : "or";
      const operands = args.map(child).flatMap((arg) => (arg.kind === kind ? arg.operands : arg));
      return { kind, operands };
    }
    case "_?_:_":
      return { kind: "conditional", test: child(a), ifTrue: child(b), ifFalse: child(c) };
    case "_[_]":
      return { kind: "index", target: child(a), index: child(b) };
    case "@in":
      return { kind: "in", item: child(a), collection: child(b) };
    default:
      return { kind: "call", name, style: "function", args: args.map(child) };
  }
}

/** The parser expands each macro into a fold. This finds the macro's arguments in the fold's step. */
function lowerMacro(
  fold: Buf<"comprehensionExpr">,
  macro: string | undefined,
  child: LowerChild,
): Node {
  const loop = { range: child(fold.iterRange), variable: fold.iterVar };
  const [first, second, otherwise] = callOf(fold.loopStep)?.args ?? [];
  switch (macro) {
    case "all":
    case "exists":
      // result && predicate
      return { kind: macro, ...loop, predicate: child(second) };
    case "filter":
      // predicate ? result + [variable] : result
      return { kind: "filter", ...loop, predicate: child(first) };
    case "map": {
      // result + [transform], or predicate ? result + [transform] : result
      const added = (otherwise ? callOf(second)?.args[1] : second)?.exprKind;
      const transform = child(added?.case === "listExpr" ? added.value.elements[0] : undefined);
      return { kind: "map", ...loop, ...(otherwise && { predicate: child(first) }), transform };
    }
    default:
      // predicate ? result + 1 : result
      return { kind: "exists_one", ...loop, predicate: child(first) };
  }
}

function callOf(expr: BufExpr | undefined): Buf<"callExpr"> | undefined {
  return expr?.exprKind.case === "callExpr" ? expr.exprKind.value : undefined;
}
